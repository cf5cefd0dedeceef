//! `GET /v1/best`.

use axum::Json;
use axum::extract::State;
use braidcast_http::{Operator, Problem};

use super::app::App;
use crate::best::BestReport;

/// Say which videos have best renditions, and what those have cost and saved
#[utoipa::path(get, path = "/v1/best", responses((status = 200, body = BestReport, description = "The report")))]
pub async fn best(State(App(front)): State<App>, _: Operator) -> Result<Json<BestReport>, Problem> {
    Ok(Json(front.best.report().await?))
}
