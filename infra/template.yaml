# Deploy with infra/deploy.sh, which makes the secret and fills in the edge function. docs/deploying.md is the manual.
AWSTemplateFormatVersion: '2010-09-09'
Transform: AWS::Serverless-2016-10-31
Description: Braidcast, just-in-time HLS for the videos in an S3 bucket

Parameters:
  LibraryBucket:
    Type: String
    Description: The existing bucket that holds the videos, in this region. It is only read.
    AllowedPattern: '[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]'
  LibraryPrefix:
    Type: String
    Description: The folder to serve, such as videos/. Empty serves the whole bucket.
    Default: ''
    AllowedPattern: '([^/*?$]+/)*'
    ConstraintDescription: must be empty or end with a slash, and must not start with one or hold *, ? or $
  PublicPlayback:
    Type: String
    Description: Whether anyone who knows a video's key may play it without a token.
    Default: 'false'
    AllowedValues: ['true', 'false']
  Ladder:
    Type: String
    Description: The heights that viewers are offered.
    Default: 1080,720,480,360,240
    AllowedPattern: '(9[0-9]|[1-9][0-9]{2,3})(:[0-9]{2,6})?(,(9[0-9]|[1-9][0-9]{2,3})(:[0-9]{2,6})?){0,7}'
  WorkerMemory:
    Type: Number
    Description: MB for a worker; each 1,769 bring one vCPU. The default is the most that a new account is allowed.
    Default: 3008
    MinValue: 1769
    MaxValue: 10240
  MaxOriginalKbps:
    Type: Number
    Description: No original with a higher average is offered. 0 turns originals off.
    Default: 200000
    MinValue: 0
  EgressPrice:
    Type: Number
    Description: What sending viewers one GB costs you. With CpuPrice, it decides which best renditions pay.
    Default: 0.085
    MinValue: 0
  CpuPrice:
    Type: Number
    Description: What one vCPU of a worker costs you for an hour.
    Default: 0.106
    MinValue: 0
  BestBudget:
    Type: Number
    Description: The most to spend on best renditions in a calendar month. With 0, only prepare makes them.
    Default: 100
    MinValue: 0
  BestJobs:
    Type: Number
    Description: How many workers may make best renditions at once.
    Default: 2
    MinValue: 1
  FrontMemory:
    Type: Number
    Description: MB for a front, which mostly waits. It holds an original's segment twice while it repackages that.
    Default: 512
    MinValue: 128
    MaxValue: 10240
  FrontConcurrency:
    Type: Number
    Description: Instances reserved for the front, and its cap, so that waiting fronts cannot starve workers. 0 sets none.
    Default: 0
    MinValue: 0
  WorkerConcurrency:
    Type: Number
    Description: Instances reserved for workers, and their cap. 0 sets none.
    Default: 0
    MinValue: 0
  CacheDays:
    Type: Number
    Description: Days from encoding an output to deleting it. It is made again when next asked for.
    Default: 30
    MinValue: 1
  BestDays:
    Type: Number
    Description: The same for best renditions, which cost far more to make again.
    Default: 180
    MinValue: 1
  LogDays:
    Type: Number
    Description: Days that logs are kept.
    Default: 14
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 180, 365]
  OriginShieldRegion:
    Type: String
    Description: The region for Origin Shield. Empty takes the nearest that has it.
    Default: ''
  NoPeering:
    Type: String
    Description: Subnets, with commas between, whose viewers get no peers.
    Default: ''
  ReceiveOnly:
    Type: String
    Description: Subnets whose viewers get peers but do not upload.
    Default: ''
  RetrainSchedule:
    Type: String
    Description: When the models are retrained, as an EventBridge expression.
    Default: rate(1 day)
  TrainingInstance:
    Type: String
    Description: The SageMaker instance that fits the two neural models, such as ml.g4dn.xlarge. Empty leaves them as they are.
    Default: ''
  TrainingImage:
    Type: String
    Description: One of AWS's Deep Learning Containers, with PyTorch 2.6 or later.
    Default: pytorch-training:2.8.0-gpu-py312-cu129-ubuntu22.04-sagemaker
  TrainingImageAccount:
    Type: String
    Description: The account that publishes those containers in this region.
    Default: '763104351884'
  AlarmEmail:
    Type: String
    Description: An address to send alarms to. Empty leaves the topic without subscribers.
    Default: ''
  NearestShieldRegion:
    Type: String
    Description: Set by deploy.sh. This region, or the nearest that has Origin Shield.
  # CloudFormation reads a secret again only when the reference to it changes, so references name a version.
  SecretVersion:
    Type: String
    Description: Set by deploy.sh. The id, not the value, of the current version of the secret STACK/api-key.
    AllowedPattern: '[A-Za-z0-9-]{32,64}'
  PreviousSecretVersion:
    Type: String
    Description: Set by deploy.sh. The id of the version whose tokens are still accepted, or none.
    Default: none
    AllowedPattern: 'none|[A-Za-z0-9-]{32,64}'

Conditions:
  HasPreviousSecret: !Not [!Equals [!Ref PreviousSecretVersion, none]]
  CapsFront: !Not [!Equals [!Ref FrontConcurrency, '0']]
  CapsWorker: !Not [!Equals [!Ref WorkerConcurrency, '0']]
  ShieldsNearby: !Equals [!Ref OriginShieldRegion, '']
  HasGpu: !Not [!Equals [!Ref TrainingInstance, '']]
  HasAlarmEmail: !Not [!Equals [!Ref AlarmEmail, '']]

Resources:
  # Stores

  StateBucket:
    Type: AWS::S3::Bucket
    Properties:
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      LifecycleConfiguration:
        Rules:
          - Id: ExpireCache
            Status: Enabled
            Prefix: cache/
            ExpirationInDays: !Ref CacheDays
          - Id: ExpireBest
            Status: Enabled
            Prefix: best/
            ExpirationInDays: !Ref BestDays
          # An original's segment that is too large for Lambda to answer with passes through here.
          - Id: ExpireTransit
            Status: Enabled
            Prefix: transit/
            ExpirationInDays: 1
          - Id: ExpireTraining
            Status: Enabled
            Prefix: training/
            ExpirationInDays: 3
      # Large outputs are answered with a presigned URL, which a page on any site may fetch.
      CorsConfiguration:
        CorsRules:
          - AllowedOrigins: ['*']
            AllowedMethods: [GET]
            AllowedHeaders: [range]

  Table:
    Type: AWS::DynamoDB::Table
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: part, AttributeType: S }
        - { AttributeName: name, AttributeType: S }
      KeySchema:
        - { AttributeName: part, KeyType: HASH }
        - { AttributeName: name, KeyType: RANGE }
      TimeToLiveSpecification: { AttributeName: expires, Enabled: true }

  # The front

  # Neither this nor the distribution has an access log: paths and queries hold tokens.
  Api:
    Type: AWS::Serverless::HttpApi

  Front:
    Type: AWS::Serverless::Function
    # In a rotation, the edge must know the new key before the front signs with it.
    DependsOn: CheckToken
    Properties:
      Description: Braidcast's front, which answers requests and starts workers
      CodeUri: ../target/lambda/braidcast-merge.zip
      Handler: bootstrap
      Runtime: provided.al2023
      Architectures: [x86_64]
      Role: !GetAtt FrontRole.Arn
      MemorySize: !Ref FrontMemory
      # This is longer than the front's longest wait, 25 s, and shorter than the API's 30 s.
      Timeout: 29
      ReservedConcurrentExecutions: !If [CapsFront, !Ref FrontConcurrency, !Ref AWS::NoValue]
      LoggingConfig: { LogGroup: !Ref FrontLogs, LogFormat: Text }
      Environment:
        Variables:
          BRAIDCAST_LIBRARY: !Sub s3://${LibraryBucket}/${LibraryPrefix}
          BRAIDCAST_STATE: !Sub s3://${StateBucket}
          BRAIDCAST_TABLE: !Ref Table
          BRAIDCAST_WORKER_FUNCTION: !Ref Worker
          BRAIDCAST_WORKER_MEGABYTES: !Ref WorkerMemory
          BRAIDCAST_SECRET: !Sub '{{resolve:secretsmanager:${AWS::StackName}/api-key:SecretString:::${SecretVersion}}}'
          BRAIDCAST_PREVIOUS_SECRET: !If
            - HasPreviousSecret
            - !Sub '{{resolve:secretsmanager:${AWS::StackName}/api-key:SecretString:::${PreviousSecretVersion}}}'
            - ''
          BRAIDCAST_PUBLIC_PLAYBACK: !Ref PublicPlayback
          BRAIDCAST_LADDER: !Ref Ladder
          BRAIDCAST_MAX_ORIGINAL_KBPS: !Ref MaxOriginalKbps
          BRAIDCAST_EGRESS_PRICE: !Ref EgressPrice
          BRAIDCAST_CPU_PRICE: !Ref CpuPrice
          BRAIDCAST_BEST_BUDGET: !Ref BestBudget
          BRAIDCAST_BEST_JOBS: !Ref BestJobs
          BRAIDCAST_DISTRIBUTION_PARAMETER: !Sub /braidcast/${AWS::StackName}/distribution
      # SAM lets the API call a function on any path only if the route's wildcard is named `proxy`.
      Events:
        # This does what is due for live streams and best renditions. It mimics an API event, on a route that the API lacks.
        Tend:
          Type: Schedule
          Properties:
            Schedule: rate(5 minutes)
            Input: >-
              {"version": "2.0", "routeKey": "POST /tend", "rawPath": "/tend", "headers": {},
              "requestContext": {"http": {"method": "POST", "path": "/tend"}}, "isBase64Encoded": false}
        GetHealth: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: GET, Path: /healthz } }
        HeadHealth: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: HEAD, Path: /healthz } }
        GetOpenApi: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: GET, Path: /openapi.json } }
        HeadOpenApi: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: HEAD, Path: /openapi.json } }
        GetVideos: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: GET, Path: /v1/videos } }
        HeadVideos: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: HEAD, Path: /v1/videos } }
        GetVideo: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: GET, Path: '/v1/videos/{proxy+}' } }
        HeadVideo: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: HEAD, Path: '/v1/videos/{proxy+}' } }
        PostVideo: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: POST, Path: '/v1/videos/{proxy+}' } }
        GetBest: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: GET, Path: /v1/best } }
        HeadBest: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: HEAD, Path: /v1/best } }
        PostTranscode: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: POST, Path: /v1/transcode } }
        PostTokens: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: POST, Path: /v1/tokens } }
        GetPlay: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: GET, Path: '/v1/play/{proxy+}' } }
        HeadPlay: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: HEAD, Path: '/v1/play/{proxy+}' } }
        GetStreams: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: GET, Path: /v1/live } }
        HeadStreams: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: HEAD, Path: /v1/live } }
        GetStream: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: GET, Path: '/v1/live/{proxy+}' } }
        HeadStream: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: HEAD, Path: '/v1/live/{proxy+}' } }
        PostStream: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: POST, Path: '/v1/live/{proxy+}' } }
        DeleteStream: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: DELETE, Path: '/v1/live/{proxy+}' } }
        PutUpload: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: PUT, Path: '/v1/ingest/{proxy+}' } }
        PostUpload: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: POST, Path: '/v1/ingest/{proxy+}' } }
        DeleteUpload: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: DELETE, Path: '/v1/ingest/{proxy+}' } }
        Preflight: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: OPTIONS, Path: '/{proxy+}' } }

  FrontLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogDays

  # In both roles: s3:GetObject also covers HeadObject, and without s3:ListBucket a missing key is 403, not 404.
  FrontRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: '2012-10-17'
        Statement:
          - { Effect: Allow, Principal: { Service: lambda.amazonaws.com }, Action: 'sts:AssumeRole' }
      Policies:
        - PolicyName: front
          PolicyDocument:
            Version: '2012-10-17'
            Statement:
              - Sid: LibraryList
                Effect: Allow
                Action: ['s3:ListBucket']
                Resource: !Sub arn:${AWS::Partition}:s3:::${LibraryBucket}
              - Sid: LibraryObjects
                Effect: Allow
                Action: ['s3:GetObject']
                Resource: !Sub arn:${AWS::Partition}:s3:::${LibraryBucket}/${LibraryPrefix}*
              - Sid: StateList
                Effect: Allow
                Action: ['s3:ListBucket']
                Resource: !GetAtt StateBucket.Arn
              - Sid: StateObjects
                Effect: Allow
                Action: ['s3:GetObject', 's3:DeleteObject']
                Resource: [!Sub '${StateBucket.Arn}/cache/*', !Sub '${StateBucket.Arn}/best/*']
              - Sid: StateTransit
                Effect: Allow
                Action: ['s3:GetObject', 's3:PutObject', 's3:DeleteObject']
                Resource: !Sub ${StateBucket.Arn}/transit/*
              - Sid: StateRecordings
                Effect: Allow
                Action: ['s3:PutObject', 's3:DeleteObject']
                Resource: !Sub ${StateBucket.Arn}/recordings/*
              - Sid: StateModels
                Effect: Allow
                Action: ['s3:GetObject']
                Resource: !Sub ${StateBucket.Arn}/models/*
              - Sid: TableItems
                Effect: Allow
                Action: ['dynamodb:GetItem', 'dynamodb:PutItem', 'dynamodb:DeleteItem', 'dynamodb:Query']
                Resource: !GetAtt Table.Arn
              - Sid: WorkerInvoke
                Effect: Allow
                Action: ['lambda:InvokeFunction']
                Resource: !GetAtt Worker.Arn
              - Sid: LogsWrite
                Effect: Allow
                Action: ['logs:CreateLogStream', 'logs:PutLogEvents']
                Resource: !GetAtt FrontLogs.Arn

  # The distribution depends on the front, so the front cannot refer to it. The next two resources give the front
  # the distribution's id, and the right to purge it.
  DistributionParameter:
    Type: AWS::SSM::Parameter
    Properties:
      Name: !Sub /braidcast/${AWS::StackName}/distribution
      Type: String
      Value: !Ref Distribution

  PurgePolicy:
    Type: AWS::IAM::RolePolicy
    Properties:
      RoleName: !Ref FrontRole
      PolicyName: purge
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
          - Sid: CdnName
            Effect: Allow
            Action: ['ssm:GetParameter']
            Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${DistributionParameter}
          - Sid: CdnInvalidate
            Effect: Allow
            Action: ['cloudfront:CreateInvalidation']
            Resource: !Sub arn:${AWS::Partition}:cloudfront::${AWS::AccountId}:distribution/${Distribution}

  # The worker

  Worker:
    Type: AWS::Serverless::Function
    Properties:
      Description: Braidcast's worker, which probes and encodes
      CodeUri: ../target/lambda/braidcast-transcode.zip
      Handler: bootstrap
      Runtime: provided.al2023
      Architectures: [x86_64]
      Role: !GetAtt WorkerRole.Arn
      MemorySize: !Ref WorkerMemory
      Timeout: 900
      ReservedConcurrentExecutions: !If [CapsWorker, !Ref WorkerConcurrency, !Ref AWS::NoValue]
      # Whoever still waits starts a lost job again, much sooner than Lambda would.
      EventInvokeConfig: { MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60 }
      LoggingConfig: { LogGroup: !Ref WorkerLogs, LogFormat: Text }
      Environment:
        Variables:
          BRAIDCAST_LIBRARY: !Sub s3://${LibraryBucket}/${LibraryPrefix}
          BRAIDCAST_STATE: !Sub s3://${StateBucket}
          BRAIDCAST_TABLE: !Ref Table
          # SVT-AV1 would otherwise log its settings for every segment.
          SVT_LOG: '1'

  WorkerLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogDays

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: '2012-10-17'
        Statement:
          - { Effect: Allow, Principal: { Service: lambda.amazonaws.com }, Action: 'sts:AssumeRole' }
      Policies:
        - PolicyName: worker
          PolicyDocument:
            Version: '2012-10-17'
            Statement:
              - Sid: LibraryList
                Effect: Allow
                Action: ['s3:ListBucket']
                Resource: !Sub arn:${AWS::Partition}:s3:::${LibraryBucket}
              - Sid: LibraryObjects
                Effect: Allow
                Action: ['s3:GetObject']
                Resource: !Sub arn:${AWS::Partition}:s3:::${LibraryBucket}/${LibraryPrefix}*
              - Sid: StateList
                Effect: Allow
                Action: ['s3:ListBucket']
                Resource: !GetAtt StateBucket.Arn
              - Sid: StateObjects
                Effect: Allow
                Action: ['s3:GetObject', 's3:PutObject']
                Resource: [!Sub '${StateBucket.Arn}/cache/*', !Sub '${StateBucket.Arn}/best/*']
              - Sid: StateRecordings
                Effect: Allow
                Action: ['s3:GetObject']
                Resource: !Sub ${StateBucket.Arn}/recordings/*
              - Sid: TableItems
                Effect: Allow
                Action: ['dynamodb:GetItem', 'dynamodb:PutItem', 'dynamodb:DeleteItem']
                Resource: !GetAtt Table.Arn
              - Sid: LogsWrite
                Effect: Allow
                Action: ['logs:CreateLogStream', 'logs:PutLogEvents']
                Resource: !GetAtt WorkerLogs.Arn

  # The FEC planner, the recommender and the tracker. A function whose requests are CPU-bound gets one full vCPU.

  Fec:
    Type: AWS::Serverless::Function
    Properties:
      Description: Braidcast's function that sizes forward error correction
      CodeUri: ../target/lambda/braidcast-fec.zip
      Handler: bootstrap
      Runtime: provided.al2023
      Architectures: [x86_64]
      Role: !GetAtt SiblingRole.Arn
      MemorySize: 1769
      Timeout: 29
      LoggingConfig: { LogGroup: !Ref SiblingLogs, LogFormat: Text }
      Environment:
        Variables:
          BRAIDCAST_STATE: !Sub s3://${StateBucket}
          BRAIDCAST_TABLE: !Ref Table
          BRAIDCAST_SECRET: !Sub '{{resolve:secretsmanager:${AWS::StackName}/api-key:SecretString:::${SecretVersion}}}'
      Events:
        PostPlan: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: POST, Path: /v1/fec/plan } }
        PostPolicy: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: POST, Path: /v1/fec/policy } }

  Recommend:
    Type: AWS::Serverless::Function
    Properties:
      Description: Braidcast's recommender of live channels
      CodeUri: ../target/lambda/braidcast-recommend.zip
      Handler: bootstrap
      Runtime: provided.al2023
      Architectures: [x86_64]
      Role: !GetAtt SiblingRole.Arn
      MemorySize: 1769
      Timeout: 29
      LoggingConfig: { LogGroup: !Ref SiblingLogs, LogFormat: Text }
      Environment:
        Variables:
          BRAIDCAST_STATE: !Sub s3://${StateBucket}
          BRAIDCAST_TABLE: !Ref Table
          BRAIDCAST_SECRET: !Sub '{{resolve:secretsmanager:${AWS::StackName}/api-key:SecretString:::${SecretVersion}}}'
          BRAIDCAST_PREVIOUS_SECRET: !If
            - HasPreviousSecret
            - !Sub '{{resolve:secretsmanager:${AWS::StackName}/api-key:SecretString:::${PreviousSecretVersion}}}'
            - ''
      Events:
        PostRecommend: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: POST, Path: /v1/recommend } }
        PostWatches: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: POST, Path: /v1/watches } }
        GetChannels: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: GET, Path: /v1/channels } }
        HeadChannels: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: HEAD, Path: /v1/channels } }
        PostChannels: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: POST, Path: /v1/channels } }
        DeleteUser: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: DELETE, Path: '/v1/users/{proxy+}' } }

  Tracker:
    Type: AWS::Serverless::Function
    Properties:
      Description: Braidcast's tracker, which connects viewers to each other
      CodeUri: ../target/lambda/braidcast-tracker.zip
      Handler: bootstrap
      Runtime: provided.al2023
      Architectures: [x86_64]
      Role: !GetAtt SiblingRole.Arn
      MemorySize: 512
      Timeout: 29
      LoggingConfig: { LogGroup: !Ref SiblingLogs, LogFormat: Text }
      Environment:
        Variables:
          BRAIDCAST_STATE: !Sub s3://${StateBucket}
          BRAIDCAST_TABLE: !Ref Table
          BRAIDCAST_SECRET: !Sub '{{resolve:secretsmanager:${AWS::StackName}/api-key:SecretString:::${SecretVersion}}}'
          BRAIDCAST_PREVIOUS_SECRET: !If
            - HasPreviousSecret
            - !Sub '{{resolve:secretsmanager:${AWS::StackName}/api-key:SecretString:::${PreviousSecretVersion}}}'
            - ''
          BRAIDCAST_PUBLIC_PLAYBACK: !Ref PublicPlayback
          BRAIDCAST_NO_PEERING: !Ref NoPeering
          BRAIDCAST_RECEIVE_ONLY: !Ref ReceiveOnly
      Events:
        PostReport: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: POST, Path: '/v1/swarms/{proxy+}' } }
        GetSwarm: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: GET, Path: /v1/swarm } }
        HeadSwarm: { Type: HttpApi, Properties: { ApiId: !Ref Api, Method: HEAD, Path: /v1/swarm } }

  SiblingLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogDays

  SiblingRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: '2012-10-17'
        Statement:
          - { Effect: Allow, Principal: { Service: lambda.amazonaws.com }, Action: 'sts:AssumeRole' }
      Policies:
        - PolicyName: sibling
          PolicyDocument:
            Version: '2012-10-17'
            Statement:
              - Sid: StateList
                Effect: Allow
                Action: ['s3:ListBucket']
                Resource: !GetAtt StateBucket.Arn
              - Sid: StateModels
                Effect: Allow
                Action: ['s3:GetObject']
                Resource: !Sub ${StateBucket.Arn}/models/*
              - Sid: TableItems
                Effect: Allow
                Action: ['dynamodb:GetItem', 'dynamodb:PutItem', 'dynamodb:DeleteItem', 'dynamodb:Query']
                Resource: !GetAtt Table.Arn
              - Sid: LogsWrite
                Effect: Allow
                Action: ['logs:CreateLogStream', 'logs:PutLogEvents']
                Resource: !GetAtt SiblingLogs.Arn

  # Retraining

  Retrain:
    Type: AWS::Serverless::Function
    Properties:
      Description: Braidcast's scheduled retraining, and its gate
      CodeUri: ../target/lambda/braidcast-retrain.zip
      Handler: bootstrap
      Runtime: provided.al2023
      Architectures: [x86_64]
      Role: !GetAtt RetrainRole.Arn
      # This is the most memory that a new account is allowed.
      MemorySize: 3008
      Timeout: 900
      EventInvokeConfig: { MaximumRetryAttempts: 1, MaximumEventAgeInSeconds: 3600 }
      LoggingConfig: { LogGroup: !Ref RetrainLogs, LogFormat: Text }
      Environment:
        Variables:
          BRAIDCAST_STATE: !Sub s3://${StateBucket}
          BRAIDCAST_TABLE: !Ref Table
          BRAIDCAST_TRAINING_ROLE: !If [HasGpu, !GetAtt TrainingRole.Arn, '']
          BRAIDCAST_TRAINING_IMAGE: !Sub ${TrainingImageAccount}.dkr.ecr.${AWS::Region}.${AWS::URLSuffix}/${TrainingImage}
          BRAIDCAST_TRAINING_INSTANCE: !Ref TrainingInstance
          BRAIDCAST_TRAINING_NAME: !Ref AWS::StackName
      Events:
        Scheduled: { Type: Schedule, Properties: { Schedule: !Ref RetrainSchedule } }
        JobEnded:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [aws.sagemaker]
              detail-type: [SageMaker Training Job State Change]
              detail:
                TrainingJobName: [{ prefix: !Sub '${AWS::StackName}-' }]
                TrainingJobStatus: [Completed, Failed, Stopped]

  RetrainLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogDays

  RetrainRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: '2012-10-17'
        Statement:
          - { Effect: Allow, Principal: { Service: lambda.amazonaws.com }, Action: 'sts:AssumeRole' }
      Policies:
        - PolicyName: retrain
          PolicyDocument:
            Version: '2012-10-17'
            Statement:
              - Sid: StateList
                Effect: Allow
                Action: ['s3:ListBucket']
                Resource: !GetAtt StateBucket.Arn
              - Sid: StateObjects
                Effect: Allow
                Action: ['s3:GetObject', 's3:PutObject']
                Resource: [!Sub '${StateBucket.Arn}/models/*', !Sub '${StateBucket.Arn}/training/*']
              - Sid: TableItems
                Effect: Allow
                Action: ['dynamodb:GetItem', 'dynamodb:PutItem', 'dynamodb:DeleteItem', 'dynamodb:Query']
                Resource: !GetAtt Table.Arn
              - Sid: LogsWrite
                Effect: Allow
                Action: ['logs:CreateLogStream', 'logs:PutLogEvents']
                Resource: !GetAtt RetrainLogs.Arn

  StartTrainingPolicy:
    Type: AWS::IAM::RolePolicy
    Condition: HasGpu
    Properties:
      RoleName: !Ref RetrainRole
      PolicyName: start-training
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
          - Effect: Allow
            Action: ['sagemaker:CreateTrainingJob']
            Resource: !Sub arn:${AWS::Partition}:sagemaker:${AWS::Region}:${AWS::AccountId}:training-job/*
          - Effect: Allow
            Action: ['iam:PassRole']
            Resource: !GetAtt TrainingRole.Arn
            Condition: { StringEquals: { 'iam:PassedToService': sagemaker.amazonaws.com } }

  # A job cannot touch the models: only the gate can.
  TrainingRole:
    Type: AWS::IAM::Role
    Condition: HasGpu
    Properties:
      AssumeRolePolicyDocument:
        Version: '2012-10-17'
        Statement:
          - { Effect: Allow, Principal: { Service: sagemaker.amazonaws.com }, Action: 'sts:AssumeRole' }
      Policies:
        - PolicyName: training
          PolicyDocument:
            Version: '2012-10-17'
            Statement:
              - Sid: StateList
                Effect: Allow
                Action: ['s3:ListBucket']
                Resource: !GetAtt StateBucket.Arn
              - Sid: StateTraining
                Effect: Allow
                Action: ['s3:GetObject', 's3:PutObject']
                Resource: !Sub ${StateBucket.Arn}/training/*
              - Sid: ImageLogin
                Effect: Allow
                Action: ['ecr:GetAuthorizationToken']
                Resource: '*'
              - Sid: ImagePull
                Effect: Allow
                Action: ['ecr:BatchCheckLayerAvailability', 'ecr:BatchGetImage', 'ecr:GetDownloadUrlForLayer']
                Resource: !Sub arn:${AWS::Partition}:ecr:${AWS::Region}:${TrainingImageAccount}:repository/*
              - Sid: LogsWrite
                Effect: Allow
                Action: ['logs:CreateLogGroup', 'logs:CreateLogStream', 'logs:DescribeLogStreams', 'logs:PutLogEvents']
                Resource: !Sub arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:/aws/sagemaker/TrainingJobs*

  # The CDN

  CheckToken:
    Type: AWS::CloudFront::Function
    Properties:
      Name: !Sub ${AWS::StackName}-${AWS::Region}-token
      AutoPublish: true
      FunctionConfig: { Runtime: cloudfront-js-2.0, Comment: Checks a viewer's token and takes it out of the cache key }
      # deploy.sh replaces the last item with the file. Left as it is, the function lets nothing through.
      FunctionCode: !Join
        - "\n"
        - - !Sub "const SECRET = '{{resolve:secretsmanager:${AWS::StackName}/api-key:SecretString:::${SecretVersion}}}';"
          - !If
            - HasPreviousSecret
            - !Sub "const PREVIOUS_SECRET = '{{resolve:secretsmanager:${AWS::StackName}/api-key:SecretString:::${PreviousSecretVersion}}}';"
            - const PREVIOUS_SECRET = '';
          - !Sub const PUBLIC_PLAYBACK = ${PublicPlayback};
          - INSERT edge/check-token.js

  NameHost:
    Type: AWS::CloudFront::Function
    Properties:
      Name: !Sub ${AWS::StackName}-${AWS::Region}-host
      AutoPublish: true
      FunctionConfig: { Runtime: cloudfront-js-2.0, Comment: Tells the functions which host and path the caller asked for }
      FunctionCode: !Join
        - "\n"
        - - !Sub // For the stack ${AWS::StackName}.
          - INSERT edge/pass-request.js

  # The key is the path, and whether the viewer takes gzip. The front's Cache-Control decides what is kept.
  PlayCachePolicy:
    Type: AWS::CloudFront::CachePolicy
    Properties:
      CachePolicyConfig:
        Name: !Sub ${AWS::StackName}-${AWS::Region}-play
        MinTTL: 0
        DefaultTTL: 0
        MaxTTL: 31536000
        ParametersInCacheKeyAndForwardedToOrigin:
          EnableAcceptEncodingGzip: true
          HeadersConfig: { HeaderBehavior: none }
          QueryStringsConfig: { QueryStringBehavior: none }
          CookiesConfig: { CookieBehavior: none }

  PlayRequestPolicy:
    Type: AWS::CloudFront::OriginRequestPolicy
    Properties:
      OriginRequestPolicyConfig:
        Name: !Sub ${AWS::StackName}-${AWS::Region}-play
        HeadersConfig:
          HeaderBehavior: whitelist
          Headers: [x-braidcast-token, origin, access-control-request-method, access-control-request-headers]
        QueryStringsConfig: { QueryStringBehavior: none }
        CookiesConfig: { CookieBehavior: none }

  Distribution:
    Type: AWS::CloudFront::Distribution
    Properties:
      DistributionConfig:
        Comment: !Ref AWS::StackName
        Enabled: true
        HttpVersion: http2and3
        IPV6Enabled: true
        # Both origins are the same API. Origin Shield is charged by the request, so uncached requests bypass it.
        Origins:
          - Id: direct
            DomainName: !Sub ${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}
            CustomOriginConfig: { OriginProtocolPolicy: https-only, OriginSSLProtocols: [TLSv1.2], OriginKeepaliveTimeout: 60 }
          - Id: shielded
            DomainName: !Sub ${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}
            CustomOriginConfig: { OriginProtocolPolicy: https-only, OriginSSLProtocols: [TLSv1.2], OriginKeepaliveTimeout: 60 }
            OriginShield:
              Enabled: true
              OriginShieldRegion: !If [ShieldsNearby, !Ref NearestShieldRegion, !Ref OriginShieldRegion]
        DefaultCacheBehavior:
          TargetOriginId: direct
          ViewerProtocolPolicy: https-only
          AllowedMethods: [GET, HEAD, OPTIONS, PUT, PATCH, POST, DELETE]
          CachePolicyId: 4135ea2d-6df8-44a3-9df3-4b5a84be39ad # Managed-CachingDisabled
          OriginRequestPolicyId: b689b0a8-53d0-40ab-baf2-68738e2966ac # Managed-AllViewerExceptHostHeader
          ResponseHeadersPolicyId: 60669652-455b-4ae9-85a4-c4c02393f86c # Managed-SimpleCORS
          FunctionAssociations:
            - { EventType: viewer-request, FunctionARN: !GetAtt NameHost.FunctionMetadata.FunctionARN }
        CacheBehaviors:
          - PathPattern: /v1/play/*
            TargetOriginId: shielded
            ViewerProtocolPolicy: https-only
            AllowedMethods: [GET, HEAD, OPTIONS]
            CachedMethods: [GET, HEAD]
            Compress: true
            CachePolicyId: !Ref PlayCachePolicy
            OriginRequestPolicyId: !Ref PlayRequestPolicy
            # API Gateway's own errors have no CORS header, and a player must see a 503 to try again.
            ResponseHeadersPolicyId: 60669652-455b-4ae9-85a4-c4c02393f86c # Managed-SimpleCORS
            FunctionAssociations:
              - { EventType: viewer-request, FunctionARN: !GetAtt CheckToken.FunctionMetadata.FunctionARN }
        # CloudFront otherwise keeps an error for 10 s, whatever its Cache-Control says.
        CustomErrorResponses:
          - { ErrorCode: 400, ErrorCachingMinTTL: 0 }
          - { ErrorCode: 403, ErrorCachingMinTTL: 0 }
          - { ErrorCode: 404, ErrorCachingMinTTL: 0 }
          - { ErrorCode: 405, ErrorCachingMinTTL: 0 }
          - { ErrorCode: 414, ErrorCachingMinTTL: 0 }
          - { ErrorCode: 500, ErrorCachingMinTTL: 0 }
          - { ErrorCode: 501, ErrorCachingMinTTL: 0 }
          - { ErrorCode: 502, ErrorCachingMinTTL: 0 }
          - { ErrorCode: 503, ErrorCachingMinTTL: 0 }
          - { ErrorCode: 504, ErrorCachingMinTTL: 0 }

  # Alarms

  AlarmTopic:
    Type: AWS::SNS::Topic

  AlarmSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasAlarmEmail
    Properties: { TopicArn: !Ref AlarmTopic, Protocol: email, Endpoint: !Ref AlarmEmail }

  ServerErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Requests are being answered with 5xx.
      Namespace: AWS/ApiGateway
      MetricName: 5xx
      Dimensions: [{ Name: ApiId, Value: !Ref Api }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 10
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  FrontThrottlesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The front has run out of instances.
      Namespace: AWS/Lambda
      MetricName: Throttles
      Dimensions: [{ Name: FunctionName, Value: !Ref Front }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  WorkerThrottlesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Workers have run out of instances.
      Namespace: AWS/Lambda
      MetricName: Throttles
      Dimensions: [{ Name: FunctionName, Value: !Ref Worker }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  WorkerErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A worker crashed, or ran out of memory or time.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{ Name: FunctionName, Value: !Ref Worker }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  LateJobsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Jobs are missing their start deadline and being started again.
      Namespace: Braidcast
      MetricName: recoveries
      Dimensions: [{ Name: cause, Value: late }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 10
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  FailedJobsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Jobs are failing and being tried again.
      Namespace: Braidcast
      MetricName: recoveries
      Dimensions: [{ Name: cause, Value: failed }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 5
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  GivenUpJobsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A job failed every attempt, so a viewer got an error.
      Namespace: Braidcast
      MetricName: recoveries
      Dimensions: [{ Name: cause, Value: given_up }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  RetrainErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Retraining crashed, or ran out of memory or time. The models are as they were.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{ Name: FunctionName, Value: !Ref Retrain }]
      Statistic: Sum
      Period: 3600
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  FailedRetrainingAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A run of retraining failed. `braidcast models list` says why.
      Namespace: Braidcast
      MetricName: retrainings
      Dimensions: [{ Name: outcome, Value: failed }]
      Statistic: Sum
      Period: 3600
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

Outputs:
  Url:
    Description: The address for viewers and for the API.
    Value: !Sub https://${Distribution.DomainName}
  DistributionId:
    Description: For invalidating cached segments.
    Value: !Ref Distribution
  StateBucket:
    Description: Must be emptied before the stack is deleted.
    Value: !Ref StateBucket
  Table:
    Description: The records. With StateBucket, it is what `braidcast train` and `braidcast models` need.
    Value: !Ref Table
  AlarmTopic:
    Description: Where alarms are sent.
    Value: !Ref AlarmTopic
