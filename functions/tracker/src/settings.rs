//! The tracker's flags, and the operator's rules on who may share.

use std::net::IpAddr;

use braidcast_gateway::FunctionSettings;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};

#[derive(clap::Parser)]
pub struct LambdaSettings {
    #[command(flatten)]
    pub function: FunctionSettings,
    #[command(flatten)]
    pub tracker: TrackerSettings,
}

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Peers")]
pub struct TrackerSettings {
    /// Comma-separated subnets whose viewers get no peers and are offered to nobody
    #[arg(long, env = "BRAIDCAST_NO_PEERING", default_value = "", hide_default_value = true, value_name = "SUBNETS")]
    pub no_peering: Subnets,
    /// Comma-separated subnets whose viewers get peers, but are offered to nobody and are told not to upload
    #[arg(long, env = "BRAIDCAST_RECEIVE_ONLY", default_value = "", hide_default_value = true, value_name = "SUBNETS")]
    pub receive_only: Subnets,
    /// The share of peers whose reports are logged for retraining
    #[arg(long, env = "BRAIDCAST_PEERS_LOGGED", default_value = "0.1", value_name = "SHARE")]
    pub peers_logged: f64,
}

#[derive(Clone, Default)]
pub struct Subnets(Vec<IpNet>);

impl std::str::FromStr for Subnets {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let each = text.split(',').map(str::trim).filter(|subnet| !subnet.is_empty());
        let parse = |subnet: &str| subnet.parse().map_err(|_| format!("{subnet:?} is no subnet such as 10.4.0.0/16"));
        each.map(parse).collect::<Result<_, _>>().map(Self)
    }
}

/// What the rules allow a viewer to do. The variants are in order of increasing strictness.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Role {
    #[default]
    Shares,
    ReceivesOnly,
    Alone,
}

impl TrackerSettings {
    /// Returns the strictest role that the hint or any of the addresses falls under. They need not be verified, because
    /// a rule can only restrict a viewer.
    pub(crate) fn role(&self, hint: Option<IpNet>, addresses: &[IpAddr]) -> Role {
        let networks = || addresses.iter().map(|address| IpNet::from(address.to_canonical())).chain(hint);
        let covers = |Subnets(rules): &Subnets| {
            networks().any(|own| rules.iter().any(|rule| rule.contains(&own) || own.contains(rule)))
        };
        match (covers(&self.no_peering), covers(&self.receive_only)) {
            (true, _) => Role::Alone,
            (_, true) => Role::ReceivesOnly,
            _ => Role::Shares,
        }
    }
}
