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

/// A sender asks for plans far more often than for tables, and its histories overlap.
const PLANS_LOGGED: f64 = 0.005;

#[derive(Clone, FromRef)]
pub struct Fec {
    access: Access,
    model: Arc<Current>,
    log: EventLog,
}

/// A link's history, for retraining.
#[derive(Serialize, Deserialize)]
pub struct LinkEvent {
    /// The lengths of its runs, by turns of packets that arrived and that were lost.
    runs: Vec<usize>,
}

impl Event for LinkEvent {
    const KIND: &str = "link";
}

impl LinkEvent {
    pub fn of(history: &[bool]) -> Self {
        let none_arrived_first = history.first().filter(|lost| **lost).map(|_| 0);
        Self { runs: none_arrived_first.into_iter().chain(history.chunk_by(bool::eq).map(<[_]>::len)).collect() }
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

    async fn remember(&self, history: &[bool]) {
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
    /// Blocks between the history's end and this one.
    gap: usize,
    /// The most packet intervals after the block that a parity packet may leave.
    #[schema(minimum = 1, maximum = 128)]
    deadline: usize,
    /// A parity packet is sent when it is expected to recover at least this many packets.
    #[schema(minimum = 0)]
    price: f32,
    /// Each oldest first, with `1` for a lost packet and `0` for one that arrived.
    #[schema(pattern = "^[01]*$")]
    histories: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct Plans {
    plans: Vec<BlockPlan>,
    /// The version that made them.
    model: String,
}

#[derive(Serialize, ToSchema)]
struct BlockPlan {
    /// For each parity packet, how many packet intervals after the block's last packet it leaves.
    parity_after: Vec<usize>,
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
    if let Some(history) = fastrand::choice(&histories).filter(|_| fastrand::f64() < PLANS_LOGGED) {
        fec.remember(history).await;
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

/// Make a table that a sender applies by itself
#[utoipa::path(post, path = "/v1/fec/policy", request_body = PolicyRequest, responses((status = 200, body = Policy)))]
async fn policy(
    State(fec): State<Fec>,
    _: Operator,
    Body(request): Body<PolicyRequest>,
) -> Result<Json<Policy>, Problem> {
    request.check().map_err(Problem::bad_request)?;
    let history = parse(&request.history).map_err(|fault| Problem::bad_request(format_args!("`history` {fault}")))?;
    fec.remember(&history).await;
    let model = fec.model().await?;
    compute(move || table::policy(&model, &history, request.shape, request.overhead)).await.map(Json)
}
