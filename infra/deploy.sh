#!/usr/bin/env bash
# Deploys the zips that package.sh made. docs/deploying.md is the manual.
# Usage: infra/deploy.sh [--rotate] [--revoke-previous] [ARGUMENTS FOR `sam deploy`]
#
# The secret passes only through pipes and a private file, never through an argument or a variable.
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "$0")/.."

# This is at the same depth as infra/template.yaml, so that the template's relative paths still work.
RENDERED=target/template.yaml
# CloudFront takes names of 64 characters, and the template adds the region and a word.
MAX_STACK_NAME=40

fail() {
  echo "deploy: $*" >&2
  exit 1
}

stack=braidcast rotate=false revoke=false
account=() passed=() overrides=()
while (($#)); do
  argument=$1
  shift
  case $argument in
    --rotate) rotate=true ;;
    --revoke-previous) revoke=true ;;
    --stack-name=* | --region=* | --profile=* | --parameter-overrides=*) set -- "${argument%%=*}" "${argument#*=}" "$@" ;;
    --stack-name) stack=${1:?--stack-name needs a value} && shift ;;
    --region | --profile) account+=("$argument" "${1:?$argument needs a value}") && shift ;;
    # Overrides are collected, because sam keeps only the last such list and this script adds to it.
    --parameter-overrides) while (($#)) && [[ $1 != -* ]]; do overrides+=("$1") && shift; done ;;
    -g | --guided | --config-file*) fail "$argument could name another stack or region than the secret's: pass options instead" ;;
    -h | --help) sed -n '2,3s/^# //p' infra/deploy.sh && exit ;;
    *) passed+=("$argument") ;;
  esac
done

[[ $stack =~ ^[A-Za-z][A-Za-z0-9-]*$ && ${#stack} -le $MAX_STACK_NAME ]] ||
  fail "a stack's name is a letter, then letters, digits and hyphens, $MAX_STACK_NAME in all at most"
for tool in aws sam; do
  command -v $tool > /dev/null || fail "\`$tool\` is not installed: see docs/deploying.md"
done
for zip in target/lambda/braidcast-{merge,transcode,fec,recommend,tracker,retrain}.zip; do
  [[ -f $zip ]] || fail "$zip is missing: run \`make package\`"
done

# sam cuts a value at its first space unless the value is in quotes, and it ignores a name that it does not know.
names=$(sed -n '/^Parameters:/,/^Conditions:/s/^  \([A-Za-z]*\):$/\1/p' infra/template.yaml | paste -sd '|')
quoted=()
quote_override() {
  if [[ $1 == file://* ]]; then
    quoted+=("$1")
  elif [[ $1 =~ ^(.*[^\ ])\ +((ParameterKey|$names)=.*)$ ]]; then
    # One argument may hold several overrides.
    local last=${BASH_REMATCH[2]}
    quote_override "${BASH_REMATCH[1]}"
    quote_override "$last"
  elif [[ $1 =~ ^(ParameterKey=)?($names)(,ParameterValue)?=(.*)$ ]]; then
    local name=${BASH_REMATCH[2]} value=${BASH_REMATCH[4]}
    [[ $value == \"*\" || $value == \'*\' ]] || value=\"${value//\"/\\\"}\"
    quoted+=("$name=$value")
  else
    fail "\`$1\` does not set one of the template's parameters. Put a value that has spaces in quotes"
  fi
}
for override in "${overrides[@]}"; do
  quote_override "$override"
done

secret=$stack/api-key
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

secrets() {
  AWS_PAGER='' aws secretsmanager "$@" "${account[@]}" --output text
}

store_new_secret() {
  od -An -vtx1 -N32 /dev/urandom | tr -d ' \n' > "$scratch/secret"
  secrets "$@" --secret-string "file://$scratch/secret" > /dev/null
}

version_at() {
  secrets list-secret-version-ids --secret-id "$secret" --query "Versions[?contains(VersionStages, '$1')].VersionId"
}

# The template pastes the secret into a string in the edge function's source, so it must need no escaping.
check_alphabet() {
  secrets get-secret-value --secret-id "$secret" --version-id "$1" --query SecretString > "$scratch/secret"
  if LC_ALL=C grep -qvxE '[A-Za-z0-9+/=_.-]{32,512}' "$scratch/secret" || (($(wc -l < "$scratch/secret") != 1)); then
    fail "version $1 of $secret must be 32 to 512 letters, digits or +/=_.- with no line break"
  fi
}

if secrets describe-secret --secret-id "$secret" > /dev/null 2> "$scratch/error"; then
  if $rotate; then
    store_new_secret put-secret-value --secret-id "$secret"
    echo "Rotated $secret. If the deployment fails, repeat it without --rotate."
  fi
elif grep -q ResourceNotFoundException "$scratch/error"; then
  store_new_secret create-secret --name "$secret" --description "Braidcast's API key, which also signs viewer tokens"
  echo "Created $secret."
else
  fail "cannot look up $secret: $(cat "$scratch/error")"
fi

current=$(version_at AWSCURRENT)
previous=$(version_at AWSPREVIOUS)
[[ -n $current ]] || fail "$secret lists no current version yet: try again"
if $revoke && [[ -n $previous ]]; then
  secrets update-secret-version-stage --secret-id "$secret" --version-stage AWSPREVIOUS --remove-from-version-id "$previous" > /dev/null
  previous=
fi
for version in $current $previous; do
  check_alphabet "$version"
done
rm "$scratch/secret"

# The secret's ARN names the region, whether that came from a flag, a variable or a profile.
region=$(secrets describe-secret --secret-id "$secret" --query ARN | cut -d: -f4)
case $region in
  us-east-[12] | us-west-2 | sa-east-1 | eu-central-1 | eu-west-[12]) shield=$region ;;
  ap-south-1 | ap-northeast-[12] | ap-southeast-[12]) shield=$region ;;
  us-west-* | ca-west-*) shield=us-west-2 ;;
  eu-west-* | eu-north-*) shield=eu-west-2 ;;
  eu-* | il-*) shield=eu-central-1 ;;
  af-*) shield=eu-west-1 ;;
  me-* | ap-south-*) shield=ap-south-1 ;;
  ap-northeast-*) shield=ap-northeast-1 ;;
  ap-southeast-[46]) shield=ap-southeast-2 ;;
  ap-*) shield=ap-southeast-1 ;;
  *) shield=us-east-1 ;;
esac

stacks() {
  AWS_PAGER='' aws cloudformation "$@" --stack-name "$stack" "${account[@]}" --output text
}

# Only a first deployment that failed leaves these states. Such a stack has never served, and cannot be updated.
status=$(stacks describe-stacks --query 'Stacks[0].StackStatus' 2> /dev/null) || status=none
if [[ $status == ROLLBACK_COMPLETE || $status == ROLLBACK_FAILED ]]; then
  echo "Removing what a failed first deployment left of $stack."
  stacks delete-stack
  stacks wait stack-delete-complete
fi

# CloudFormation takes a CloudFront Function's code only inline, so `- INSERT FILE` becomes that file's text.
awk '$1 == "-" && $2 == "INSERT" {
  indent = substr($0, 1, index($0, "-") - 1)
  file = "infra/" $3
  print indent "- |"
  while ((found = (getline line < file)) > 0) print indent "  " line
  if (found < 0) { print "deploy: cannot read " file > "/dev/stderr"; exit 1 }
  next
} { print }' infra/template.yaml > $RENDERED

# sam refuses --resolve-s3 together with --s3-bucket.
[[ " ${passed[*]} " == *" --s3-bucket"[\ =]* ]] || passed+=(--resolve-s3)
sam deploy --template-file $RENDERED --stack-name "$stack" --capabilities CAPABILITY_IAM --no-fail-on-empty-changeset \
  "${account[@]}" "${passed[@]}" \
  --parameter-overrides "${quoted[@]}" "NearestShieldRegion=$shield" \
  "SecretVersion=$current" "PreviousSecretVersion=${previous:-none}"

echo "To read the API key: aws secretsmanager get-secret-value --secret-id $secret --query SecretString --output text ${account[*]}"
