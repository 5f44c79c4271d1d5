//! Arguments, paths and variables, which on Linux need not be UTF-8.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A string, or an array of bytes where the text is not UTF-8.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum OsText {
    Utf8(String),
    Bytes(Vec<u8>),
}

impl OsText {
    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Utf8(text) => text.as_bytes(),
            Self::Bytes(bytes) => bytes,
        }
    }

    pub fn lossy(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.as_bytes())
    }
}

impl AsRef<OsStr> for OsText {
    fn as_ref(&self) -> &OsStr {
        OsStr::from_bytes(self.as_bytes())
    }
}

impl AsRef<std::path::Path> for OsText {
    fn as_ref(&self) -> &std::path::Path {
        OsStr::from_bytes(self.as_bytes()).as_ref()
    }
}

impl From<Vec<u8>> for OsText {
    fn from(bytes: Vec<u8>) -> Self {
        String::from_utf8(bytes).map_or_else(|error| Self::Bytes(error.into_bytes()), Self::Utf8)
    }
}

impl From<OsString> for OsText {
    fn from(text: OsString) -> Self {
        text.into_vec().into()
    }
}

impl From<std::path::PathBuf> for OsText {
    fn from(path: std::path::PathBuf) -> Self {
        path.into_os_string().into()
    }
}

impl From<String> for OsText {
    fn from(text: String) -> Self {
        Self::Utf8(text)
    }
}

impl From<&str> for OsText {
    fn from(text: &str) -> Self {
        Self::Utf8(text.to_owned())
    }
}
