//! `/v1/server`, and the API's description of itself.

use axum::{Extension, Json};
use berth_api::{Milestone, Problem, ServerInfo, UnfinishedJobs};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa::openapi::OpenApi;

use super::input::Query;
use super::jobs::reach;
use super::problem::Answer;
use super::{OnDrop, State};
use crate::caller::Caller;

#[derive(Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Shutdown {
    /// `leave` if absent.
    #[param(inline)]
    jobs: Option<UnfinishedJobs>,
}

/// Describe the server.
#[utoipa::path(get, path = "/v1/server",
    responses((status = OK, body = ServerInfo), (status = "default", body = Problem)))]
pub(super) async fn info(app: State) -> Answer<ServerInfo> {
    Ok(Json(app.controller.ask(|controller| Ok(controller.info())).await?))
}

/// Stop the server.
#[utoipa::path(post, path = "/v1/server/shutdown", params(Shutdown),
    responses((status = OK, body = ServerInfo), (status = "default", body = Problem)))]
pub(super) async fn shut_down(
    app: State,
    Extension(caller): Extension<Caller>,
    Query(shutdown): Query<Shutdown>,
) -> Answer<ServerInfo> {
    caller.must_be_admin("shut the server down")?;
    let jobs = shutdown.jobs.unwrap_or_default();
    let cancelled = app.controller.ask(move |controller| controller.close(&caller, jobs)).await?;
    // From here the server takes no jobs, so it must stop even if this client hangs up.
    let _stop = OnDrop(Some(|| app.shutdown.notify_one()));
    for id in cancelled {
        reach(&app, id, Milestone::Ended).await?;
    }
    info(app.clone()).await
}

/// Give this document.
#[utoipa::path(get, path = "/v1/openapi.json", responses((status = OK, content_type = "application/json")))]
pub(super) async fn document() -> Json<OpenApi> {
    Json(super::openapi())
}
