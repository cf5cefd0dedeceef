//! Handles one report: it updates the peer's record and chooses the peers to connect to.

use std::net::IpAddr;
use std::sync::Arc;

use axum::http::StatusCode;
use braidcast_http::{Problem, check_range, random_secret};
use braidcast_models::{Current, Model, Registry};
use braidcast_storage::{Blobs, EventLog, Records, Swapped, WallTime};
use fastrand::Rng;

use crate::choice::choose;
use crate::features::{self, CANDIDATES};
use crate::limits::{LOG_QUOTA, MAX_SWARM_BYTES, PEERS_PER_TOKEN, PEERS_WITHOUT_TOKEN, REPORT_SECONDS};
use crate::neighbourhood::{Neighbourhood, swarm_round};
use crate::peer::{Peer, hash_token, key_of};
use crate::settings::Role;
use crate::swarm::Swarm;
use crate::usage::UsageByHolder;
use crate::{Advice, Decision, Forecast, Report, SCHEMA, TrackerSettings};

/// What is known of a report's sender, apart from what the report says.
#[derive(Default)]
pub struct Sender {
    /// The addresses that the report came from or through.
    pub addresses: Vec<IpAddr>,
    /// The viewer token that admitted it, if playback needs one.
    pub viewer_token: Option<String>,
}

pub struct Tracker {
    pub(crate) settings: TrackerSettings,
    records: Arc<dyn Records>,
    model: Current,
    peers_by_token: UsageByHolder,
    peers_by_swarm: UsageByHolder,
    logged: UsageByHolder,
}

impl Tracker {
    pub fn new(settings: TrackerSettings, blobs: Arc<dyn Blobs>, records: Arc<dyn Records>) -> Self {
        let model = Current::new(Registry { schema: &SCHEMA, blobs, records: records.clone() });
        Self {
            settings,
            records,
            model,
            peers_by_token: UsageByHolder::of(&PEERS_PER_TOKEN),
            peers_by_swarm: UsageByHolder::of(&PEERS_WITHOUT_TOKEN),
            logged: UsageByHolder::of(&LOG_QUOTA),
        }
    }

    pub(crate) fn swarm(&self, name: &str) -> Result<Swarm<'_>, Problem> {
        check_range("the length of a swarm's name", name.len(), 1..=MAX_SWARM_BYTES)?;
        Ok(Swarm::new(&*self.records, name))
    }

    pub async fn report(&self, swarm: &str, report: &Report, sender: &Sender) -> Result<Advice, Problem> {
        Ok(self.report_and_read(swarm, report, sender).await?.0)
    }

    /// Like [`Self::report`], but also returns the peer's new record.
    pub(crate) async fn report_and_read(
        &self,
        swarm: &str,
        report: &Report,
        sender: &Sender,
    ) -> Result<(Advice, Peer), Problem> {
        let model = self.model.get().await.ok_or_else(|| Problem::unavailable("no tracker model can be loaded"))?;
        self.take_report(&model, swarm, report, sender, &mut Rng::new()).await
    }

    /// Like [`Self::report`], but with a given model and random generator. Simulations use it.
    pub async fn report_to(
        &self,
        model: &Model,
        swarm: &str,
        report: &Report,
        random: &mut Rng,
    ) -> Result<Advice, Problem> {
        Ok(self.take_report(model, swarm, report, &Sender::default(), random).await?.0)
    }

    async fn take_report(
        &self,
        model: &Model,
        swarm: &str,
        report: &Report,
        sender: &Sender,
        random: &mut Rng,
    ) -> Result<(Advice, Peer), Problem> {
        report.check()?;
        let swarm = self.swarm(swarm)?;
        let token = report.token.clone().unwrap_or_else(random_secret);
        let (before, revision) = swarm.get(key_of(&report.peer)).await?.unzip();
        let last_report = before.as_ref().map(|peer| WallTime((peer.reported_at / 1000) as i64));
        // A peer whose record has expired keeps the token that it already has.
        let before = before.unwrap_or_else(|| Peer { token_hash: hash_token(&token), ..Peer::default() });
        if !before.has_token(&token) {
            return Err(match report.token {
                Some(_) => Problem::forbidden("the token is not this peer's"),
                None => {
                    Problem::new(StatusCode::CONFLICT, "the swarm has such a peer: give its token, or another name")
                }
            });
        }

        match &sender.viewer_token {
            Some(viewer_token) => self.peers_by_token.count(key_of(viewer_token), last_report, WallTime::now())?,
            None => self.peers_by_swarm.count(swarm.key, last_report, WallTime::now())?,
        }

        let mut own = before.after(report);
        own.role = self.settings.role(own.hint.and_then(|hint| hint.subnet), &sender.addresses);
        let nearby = Neighbourhood::read(swarm, &own, random).await?;
        own.round = own.round.max(swarm_round(nearby.known.values()));
        let shares_hint = |peer| nearby.known.get(peer).is_some_and(|other| own.shares_hint(other));
        let sharing: Vec<bool> = own.links.iter().map(|link| shares_hint(&link.peer)).collect();
        for (link, shares) in own.links.iter_mut().zip(sharing) {
            link.shares_hint = shares;
        }

        let candidates = nearby.candidates(&own);
        let row = features::row(&before, &own, report, &nearby, &candidates);
        let outputs = model.run(&row).map_err(Problem::unavailable)?;
        let chosen = choose(&own, &candidates, &outputs, random);
        own.wants = chosen.iter().map(|index| candidates[*index].key).collect();

        // A store that retries can report a conflict for a write that succeeded. So the record is read back: if it
        // holds this token, the peer must still get its answer.
        if swarm.write(&own, revision).await? == Swapped::Conflict
            && swarm.get(own.key).await?.is_none_or(|(stored, _)| !stored.has_token(&token))
        {
            return Err(Problem::new(StatusCode::CONFLICT, "another peer has just taken this name"));
        }
        let linked = own.links.iter().filter_map(|link| nearby.known.get(&link.peer));
        let kept = linked.filter(|other| own.role != Role::Alone && other.wants.contains(&own.key));
        let advice = Advice {
            connect: chosen.iter().map(|index| candidates[*index].name.clone()).collect(),
            keep: kept.map(|other| other.name.clone()).collect(),
            upload: own.role == Role::Shares,
            token,
            forecast: Forecast::of(outputs[CANDIDATES..].try_into().expect("the schema says so")),
            next_report_s: REPORT_SECONDS,
            model: model.version.clone(),
        };

        // Mixing in the swarm's key gives the same name a different id in each swarm.
        let peer = own.key ^ swarm.key.rotate_left(17);
        let is_sampled = (peer as f64) < self.settings.peers_logged * u64::MAX as f64;
        let is_logged = is_sampled && self.logged.count(swarm.key, None, WallTime::now()).is_ok();
        let decision = is_logged.then(|| Decision {
            peer,
            report: own.reports,
            qoe: report.qoe(),
            links: own.links.iter().map(|link| (link.peer, features::link_qoe(&own, link))).collect(),
            candidates: candidates.iter().map(|other| other.key).collect(),
            chosen,
            features: Decision::rounded(&row),
        });
        if let Err(error) = self.index_and_log(swarm, &own, decision).await {
            tracing::warn!("a report was taken, but not indexed or logged: {error}");
        }
        Ok((advice, own))
    }

    /// Lists the peer under its hint if it can take more links, and logs the decision if there is one.
    async fn index_and_log(
        &self,
        swarm: Swarm<'_>,
        own: &Peer,
        decision: Option<Decision>,
    ) -> braidcast_storage::Result<()> {
        if let Some(hint) = own.hint
            && own.role == Role::Shares
            && !own.is_full()
        {
            swarm.take_seat(own, hint).await?;
        }
        match decision {
            Some(decision) => EventLog(self.records.clone()).append(WallTime::now(), decision).await,
            None => Ok(()),
        }
    }
}
