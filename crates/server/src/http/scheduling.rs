//! `/v1/queues`, `/v1/reservations`, and a job's prospects.

use axum::http::StatusCode;
use axum::{Extension, Json};
use berth_api::{NewReservation, Problem, ProblemKind, Queue, Reservation, Why};
use berth_core::ids::JobId;
use nix::unistd::User;

use super::input::{Body, Path};
use super::problem::{Answer, Refused};
use super::{State, blocking};
use crate::caller::Caller;

/// Say why a job waits, when it should start, and what lesser request would start now.
#[utoipa::path(get, path = "/v1/jobs/{id}/why", params(("id" = u64, Path)),
    responses((status = OK, body = Why), (status = "default", body = Problem)))]
pub(super) async fn why(app: State, Path(id): Path<u64>) -> Answer<Why> {
    let turn = app.forecasting.clone().lock_owned().await;
    let inquiry = app.controller.ask(move |controller| controller.inquire(JobId(id))).await?;
    let answer = move || {
        let _turn = turn;
        inquiry.answer()
    };
    Ok(Json(blocking(answer).await?))
}

/// List the queues, each before those below it.
#[utoipa::path(get, path = "/v1/queues",
    responses((status = OK, body = Vec<Queue>), (status = "default", body = Problem)))]
pub(super) async fn list_queues(
    app: State,
    Extension(caller): Extension<Caller>,
) -> Answer<Vec<Queue>> {
    Ok(Json(app.controller.ask(move |controller| Ok(controller.queues(&caller))).await?))
}

/// List the reservations that have not ended, the earliest first.
#[utoipa::path(get, path = "/v1/reservations",
    responses((status = OK, body = Vec<Reservation>), (status = "default", body = Problem)))]
pub(super) async fn list_reservations(app: State) -> Answer<Vec<Reservation>> {
    Ok(Json(app.controller.ask(|controller| Ok(controller.reservations())).await?))
}

/// Set GPUs or nodes aside for some users, or for maintenance.
#[utoipa::path(post, path = "/v1/reservations", request_body = NewReservation,
    responses((status = CREATED, body = Reservation), (status = "default", body = Problem)))]
pub(super) async fn reserve(
    app: State,
    Extension(caller): Extension<Caller>,
    Body(wanted): Body<NewReservation>,
) -> Result<(StatusCode, Json<Reservation>), Refused> {
    caller.must_be_admin("reserve")?;
    let users = wanted.users.clone();
    let uids: Result<Vec<u32>, Problem> =
        blocking(move || users.iter().map(|user| uid_of(user)).collect()).await?;
    let made =
        app.controller.change(move |controller| controller.reserve(wanted, uids?), |_, it| Ok(it));
    Ok((StatusCode::CREATED, Json(made.await?)))
}

/// End a reservation. Its jobs go on as ordinary ones.
#[utoipa::path(delete, path = "/v1/reservations/{name}", params(("name" = String, Path)),
    responses((status = OK, body = Reservation), (status = "default", body = Problem)))]
pub(super) async fn end_reservation(
    app: State,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
) -> Answer<Reservation> {
    caller.must_be_admin("end a reservation")?;
    let ended =
        app.controller.change(move |controller| controller.end_reservation(&name), |_, it| Ok(it));
    Ok(Json(ended.await?))
}

fn uid_of(name: &str) -> Result<u32, Problem> {
    let uid = User::from_name(name).ok().flatten().map(|user| user.uid.as_raw());
    let unknown = || format!("--users: there is no user {name:?} on the server's machine");
    uid.or(name.parse().ok()).ok_or_else(|| Problem::new(ProblemKind::Invalid, unknown()))
}
