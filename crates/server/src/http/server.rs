//! `/v1/server`, and the API's description of itself.

use axum::{Extension, Json};
use berth_api::{Milestone, Problem, ServerInfo};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa::openapi::OpenApi;

use super::State;
use super::input::Query;
use super::jobs::reach;
use super::problem::Answer;
use crate::caller::Caller;

#[derive(Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Shutdown {
    /// Cancel every job first, and wait for them to end.
    cancel_jobs: Option<bool>,
}

/// Describe the server.
#[utoipa::path(get, path = "/v1/server",
    responses((status = OK, body = ServerInfo), (status = "default", body = Problem)))]
pub(super) async fn info(app: State) -> Answer<ServerInfo> {
    Ok(Json(app.controller.ask(|controller| Ok(controller.info())).await?))
}

/// Stop the server. Jobs go on, and the next server takes them up.
#[utoipa::path(post, path = "/v1/server/shutdown", params(Shutdown),
    responses((status = OK, body = ServerInfo), (status = "default", body = Problem)))]
pub(super) async fn shut_down(
    app: State,
    Extension(caller): Extension<Caller>,
    Query(shutdown): Query<Shutdown>,
) -> Answer<ServerInfo> {
    caller.must_be_admin("shut the server down")?;
    if shutdown.cancel_jobs == Some(true) {
        for id in app
            .controller
            .change(move |controller| controller.cancel_all(&caller), |_, ids| Ok(ids))
            .await?
        {
            reach(&app, id, Milestone::Ended).await?;
        }
    }
    let last_word = info(app.clone()).await;
    app.shutdown.notify_one();
    last_word
}

/// Give this document.
#[utoipa::path(get, path = "/v1/openapi.json", responses((status = OK, content_type = "application/json")))]
pub(super) async fn document() -> Json<OpenApi> {
    Json(super::openapi())
}
