//! The messages of the kubelet's plugin registration and DRA protocols, both at version 1.

use std::collections::HashMap;

use prost::Message;

#[derive(Message)]
pub struct PluginInfo {
    #[prost(string, tag = "1")]
    pub kind: String,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(string, repeated, tag = "4")]
    pub supported_versions: Vec<String>,
}

#[derive(Message)]
pub struct RegistrationStatus {
    #[prost(bool, tag = "1")]
    pub is_registered: bool,
    #[prost(string, tag = "2")]
    pub error: String,
}

/// A request to prepare, or to unprepare.
#[derive(Message)]
pub struct Claims {
    #[prost(message, repeated, tag = "1")]
    pub claims: Vec<Claim>,
}

#[derive(Message)]
pub struct Claim {
    #[prost(string, tag = "1")]
    pub namespace: String,
    #[prost(string, tag = "2")]
    pub uid: String,
    #[prost(string, tag = "3")]
    pub name: String,
}

#[derive(Message)]
pub struct PreparedClaims {
    #[prost(map = "string, message", tag = "1")]
    pub by_uid: HashMap<String, Prepared>,
}

#[derive(PartialEq, Message)]
pub struct Prepared {
    #[prost(message, repeated, tag = "1")]
    pub devices: Vec<Device>,
    #[prost(string, tag = "2")]
    pub error: String,
}

#[derive(PartialEq, Message)]
pub struct Device {
    #[prost(string, repeated, tag = "1")]
    pub requests: Vec<String>,
    #[prost(string, tag = "2")]
    pub pool: String,
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(string, repeated, tag = "4")]
    pub cdi_ids: Vec<String>,
}

#[derive(Message)]
pub struct UnpreparedClaims {
    #[prost(map = "string, message", tag = "1")]
    pub by_uid: HashMap<String, Unprepared>,
}

#[derive(PartialEq, Message)]
pub struct Unprepared {
    #[prost(string, tag = "1")]
    pub error: String,
}
