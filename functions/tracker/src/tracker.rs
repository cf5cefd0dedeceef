use std::net::IpAddr;
use std::sync::Arc;

use axum::http::StatusCode;
use braidcast_http::{Problem, check_range, random_secret};
use braidcast_models::{Current, Model, Registry};
use braidcast_storage::{Blobs, EventLog, Records, Swapped, WallTime};
use fastrand::Rng;

use crate::choice::choose;
use crate::features::{self, CANDIDATES};
use crate::limits::{JOIN_QUOTA, LOG_QUOTA, MAX_SWARM_BYTES, REPORT_SECONDS};
use crate::neighbourhood::{Neighbourhood, round_of};
use crate::peer::{Peer, hash_of, key_of};
use crate::settings::Role;
use crate::swarm::Swarm;
use crate::usage::SwarmUsage;
use crate::{Advice, Decision, Forecast, Report, SCHEMA, TrackerSettings};

pub struct Tracker {
    pub(crate) settings: TrackerSettings,
    records: Arc<dyn Records>,
    model: Current,
    joins: SwarmUsage,
    logged: SwarmUsage,
}

impl Tracker {
    pub fn new(settings: TrackerSettings, blobs: Arc<dyn Blobs>, records: Arc<dyn Records>) -> Self {
        let model = Current::new(Registry { schema: &SCHEMA, blobs, records: records.clone() });
        Self { settings, records, model, joins: SwarmUsage::of(&JOIN_QUOTA), logged: SwarmUsage::of(&LOG_QUOTA) }
    }

    pub(crate) fn swarm(&self, name: &str) -> Result<Swarm<'_>, Problem> {
        check_range("the length of a swarm's name", name.len(), 1..=MAX_SWARM_BYTES)?;
        Ok(Swarm::new(&*self.records, name))
    }

    /// `addresses` are those that the report came from or through.
    pub async fn report(&self, swarm: &str, report: &Report, addresses: &[IpAddr]) -> Result<Advice, Problem> {
        let model = self.model.get().await.ok_or_else(|| Problem::unavailable("no tracker model can be loaded"))?;
        self.report_to(&model, swarm, report, addresses, &mut Rng::new()).await
    }

    /// The same with a given model and chance, as a simulation wants it.
    pub async fn report_to(
        &self,
        model: &Model,
        swarm: &str,
        report: &Report,
        addresses: &[IpAddr],
        random: &mut Rng,
    ) -> Result<Advice, Problem> {
        report.check()?;
        let swarm = self.swarm(swarm)?;
        let token = report.token.clone().unwrap_or_else(random_secret);
        let (before, revision) = swarm.get(key_of(&report.peer)).await?.unzip();
        if before.is_none() {
            self.joins.spend_one(swarm.key)?;
        }
        // A peer whose record has expired goes on with the token that it has.
        let before = before.unwrap_or_else(|| Peer { token_hash: hash_of(&token), ..Peer::default() });
        match &report.token {
            _ if before.has_token(&token) => {}
            Some(_) => return Err(Problem::forbidden("the token is not this peer's")),
            None => {
                return Err(Problem::new(
                    StatusCode::CONFLICT,
                    "the swarm has such a peer: give its token, or another name",
                ));
            }
        }

        let mut own = before.after(report);
        own.role = self.settings.role(own.hint.and_then(|hint| hint.subnet), addresses);
        let nearby = Neighbourhood::read(swarm, &own, random).await?;
        own.round = own.round.max(round_of(nearby.known.values()));
        let shares_hint = |peer| nearby.known.get(peer).is_some_and(|other| own.shares_hint(other));
        let sharing: Vec<bool> = own.links.iter().map(|link| shares_hint(&link.peer)).collect();
        own.links.iter_mut().zip(sharing).for_each(|(link, shares)| link.shares_hint = shares);

        let candidates = nearby.candidates(&own);
        let row = features::row(&before, &own, report, &nearby, &candidates);
        let outputs = model.run(&row).map_err(Problem::unavailable)?;
        let chosen = choose(&own, &candidates, &outputs, random);
        own.wants = chosen.iter().map(|place| candidates[*place].key).collect();

        // A store that retries may call a write that landed a conflict, and the token must not be lost over that.
        if swarm.write(&own, revision).await? == Swapped::Conflict
            && swarm.get(own.key).await?.is_none_or(|(stored, _)| !stored.has_token(&token))
        {
            return Err(Problem::new(StatusCode::CONFLICT, "another peer has just taken this name"));
        }
        let linked = own.links.iter().filter_map(|link| nearby.known.get(&link.peer));
        let kept = linked.filter(|other| own.role != Role::Alone && other.wants.contains(&own.key));
        let advice = Advice {
            connect: chosen.iter().map(|place| candidates[*place].name.clone()).collect(),
            keep: kept.map(|other| other.name.clone()).collect(),
            upload: own.role == Role::Shares,
            token,
            forecast: Forecast::of(outputs[CANDIDATES..].try_into().expect("the schema says so")),
            next_report_s: REPORT_SECONDS,
            model: model.version.clone(),
        };

        let peer = own.key ^ swarm.key.rotate_left(17);
        let is_sampled = (peer as f64) < self.settings.peers_logged * u64::MAX as f64;
        let decision = (is_sampled && self.logged.spend_one(swarm.key).is_ok()).then(|| Decision {
            peer,
            report: own.reports,
            qoe: report.qoe(),
            links: own.links.iter().map(|link| (link.peer, features::link_qoe(&own, link))).collect(),
            candidates: candidates.iter().map(|other| other.key).collect(),
            chosen,
            features: Decision::rounded(&row),
        });
        if let Err(error) = self.leave_traces(swarm, &own, decision).await {
            tracing::warn!("a report was taken, but not indexed or logged: {error}");
        }
        Ok(advice)
    }

    async fn leave_traces(
        &self,
        swarm: Swarm<'_>,
        own: &Peer,
        decision: Option<Decision>,
    ) -> braidcast_storage::Result<()> {
        if let Some(hint) = own.hint.filter(|_| own.role == Role::Shares && !own.is_full()) {
            swarm.take_seat(own, hint).await?;
        }
        match decision {
            Some(decision) => EventLog(self.records.clone()).append(WallTime::now(), decision).await,
            None => Ok(()),
        }
    }
}
