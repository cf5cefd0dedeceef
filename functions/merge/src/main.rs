use braidcast_merge::LambdaSettings;
use clap::Parser;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), braidcast_gateway::Error> {
    braidcast_gateway::run(LambdaSettings::parse().service()).await
}
