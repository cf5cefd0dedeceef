//! The HTTP routes for plans and policy tables.

use std::sync::Arc;

use axum::extract::{FromRef, State};
use axum::routing::post;
use axum::{Json, Router};
use braidcast_fec_codec::{Policy, PolicyRequest, Shape};
use braidcast_http::{Access, Body, Operator, Problem, check_range, compute};
use braidcast_models::{Current, Model, Registry};
use braidcast_storage::{Blobs, Event, EventLog, Records, WallTime};
use serde::{Deserialize, Serialize};
use utoipa::{OpenApi, ToSchema};

use crate::features::parse;
use crate::limits::{MAX_BODY_BYTES, MAX_HISTORIES};
use crate::{Outlook, SCHEMA, table};

/// Few plan requests are logged, because a sender makes them far more often than table requests, and their histories
/// overlap.
const SHARE_OF_PLANS_LOGGED: f64 = 0.005;

#[derive(Clone, FromRef)]
pub struct Fec {
    access: Access,
    model: Arc<Current>,
    log: EventLog,
}

/// A link's history, for retraining.
#[derive(Serialize, Deserialize)]
pub struct LinkEvent {
    /// The history, run-length encoded. Runs of arrivals and of losses alternate, starting with arrivals.
    runs: Vec<usize>,
}

impl Event for LinkEvent {
    const KIND: &str = "link";
}

impl LinkEvent {
    pub fn of(history: &[bool]) -> Self {
        let mut runs = Vec::new();
        if history.first() == Some(&true) {
            runs.push(0);
        }
        runs.extend(history.chunk_by(bool::eq).map(<[_]>::len));
        Self { runs }
    }

    pub fn history(&self) -> Vec<bool> {
        self.runs.iter().enumerate().flat_map(|(nth, length)| std::iter::repeat_n(nth % 2 == 1, *length)).collect()
    }
}

impl Fec {
    pub fn new(access: Access, blobs: Arc<dyn Blobs>, records: Arc<dyn Records>) -> Self {
        let registry = Registry { schema: &SCHEMA, blobs, records: records.clone() };
        Self { access, model: Arc::new(Current::new(registry)), log: EventLog(records) }
    }

    async fn model(&self) -> Result<Arc<Model>, Problem> {
        self.model.get().await.ok_or_else(|| Problem::unavailable("no loss model can be loaded"))
    }

    async fn log_history(&self, history: &[bool]) {
        if !history.is_empty()
            && let Err(error) = self.log.append(WallTime::now(), LinkEvent::of(history)).await
        {
            tracing::warn!("cannot log a history: {error}");
        }
    }
}

pub fn routes(fec: Fec) -> Router {
    Router::new()
        .route("/v1/fec/plan", post(plan).layer(axum::Extension(braidcast_http::BodyLimit(MAX_BODY_BYTES))))
        .route("/v1/fec/policy", post(policy))
        .with_state(fec)
}

pub fn api() -> utoipa::openapi::OpenApi {
    #[derive(OpenApi)]
    #[openapi(paths(plan, policy))]
    struct Api;
    Api::openapi()
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct PlanRequest {
    /// Source packets in the block.
    #[schema(minimum = 1, maximum = 128)]
    block: usize,
    /// Blocks between the end of the history and the planned block.
    gap: usize,
    /// The longest that a parity packet may wait after the block, in packet intervals.
    #[schema(minimum = 1, maximum = 128)]
    deadline: usize,
    /// A parity packet is sent when it is expected to recover at least this many packets.
    #[schema(minimum = 0)]
    price: f32,
    /// Loss histories. Each is oldest first, with `1` for a lost packet and `0` for one that arrived.
    #[schema(pattern = "^[01]*$")]
    histories: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct Plans {
    plans: Vec<BlockPlan>,
    /// The version of the model that made the plans.
    model: String,
}

#[derive(Serialize, ToSchema)]
struct BlockPlan {
    /// When to send each parity packet, in packet intervals after the block's last packet.
    parity_after: Vec<usize>,
    /// How many of the block's source packets are expected to be lost, before recovery.
    expected_lost: f32,
}

/// Plan the parity of one block for each history
#[utoipa::path(post, path = "/v1/fec/plan", request_body = PlanRequest, responses((status = 200, body = Plans)))]
async fn plan(State(fec): State<Fec>, _: Operator, Body(request): Body<PlanRequest>) -> Result<Json<Plans>, Problem> {
    let PlanRequest { block, gap, deadline, price, histories } = request;
    Shape { block, gap, deadline }.check().map_err(Problem::bad_request)?;
    if price < 0.0 {
        return Err(Problem::bad_request("`price` must not be negative"));
    }
    check_range("the number of `histories`", histories.len(), 0..=MAX_HISTORIES)?;
    let parsed = histories.iter().enumerate().map(|(nth, history)| {
        parse(history).map_err(|fault| Problem::bad_request(format_args!("history {nth} {fault}")))
    });
    let histories = parsed.collect::<Result<Vec<_>, _>>()?;
    let model = fec.model().await?;
    if let Some(history) = fastrand::choice(&histories)
        && fastrand::f64() < SHARE_OF_PLANS_LOGGED
    {
        fec.log_history(history).await;
    }
    let plans = compute(move || {
        let plans = Outlook::of(&model, &histories, gap.saturating_mul(block))?.into_iter().map(|outlook| {
            let plan = crate::plan(&[outlook], block, deadline);
            BlockPlan { parity_after: plan.parity_after(price), expected_lost: plan.expected_lost() }
        });
        anyhow::Ok(Plans { plans: plans.collect(), model: model.version.clone() })
    });
    plans.await.map(Json)
}

/// Make a policy table, in which a sender looks up each block's parity
#[utoipa::path(post, path = "/v1/fec/policy", request_body = PolicyRequest, responses((status = 200, body = Policy)))]
async fn policy(
    State(fec): State<Fec>,
    _: Operator,
    Body(request): Body<PolicyRequest>,
) -> Result<Json<Policy>, Problem> {
    request.check().map_err(Problem::bad_request)?;
    let history = parse(&request.history).map_err(|fault| Problem::bad_request(format_args!("`history` {fault}")))?;
    fec.log_history(&history).await;
    let model = fec.model().await?;
    compute(move || table::policy(&model, &history, request.shape, request.overhead)).await.map(Json)
}
