//! The webhooks: one routes pods with GPUs to Berth, and one looks over changes to the settings.
//!
//! What becomes of a [`pod`] is a function of the pod and the unit in force. The rest keeps what
//! that needs from the API at hand, so that most pods cost no call.

mod annotations;
mod mirror;
pub mod pod;
mod quotas;
mod rereading;
mod review;
mod templates;
mod tls;
mod units;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post};
use berth_kube_objects::settings::Settings;
use kube::Client;

pub use self::tls::{ListenError, Listener};

/// A review carries two versions of an object, each of up to 3 MiB.
const LARGEST_REVIEW: usize = 8 << 20;

struct Webhook {
    client: Client,
    units: units::Units,
    templates: templates::Templates,
}

/// Serves until it is dropped.
pub async fn serve(listener: Listener, client: Client, settings: Settings) {
    let webhook = Webhook {
        units: units::Units::follow(client.clone(), settings),
        templates: templates::Templates::follow(client.clone()),
        client,
    };
    let router = Router::new()
        .route("/healthz", get(async || "ok"))
        .route("/pods", post(review::pod))
        .route("/gang-members", post(review::gang_member))
        .route("/namespaces", post(review::namespace))
        .route("/settings", post(review::settings))
        .layer(DefaultBodyLimit::max(LARGEST_REVIEW))
        .with_state(Arc::new(webhook));
    listener.serve(router).await;
}
