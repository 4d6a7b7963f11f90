//! An image or a PDF in a message.

use std::fmt;

use bytes::Bytes;
use imagesize::ImageType;
use serde::{Deserialize, Serialize};

use crate::json;

/// An image or a PDF, in a user's message or a tool's result.
///
/// It serialises as a reference, without its bytes.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attachment {
    hash: String,
    media_type: MediaType,
    size: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip)]
    data: Bytes,
}

impl Attachment {
    /// Takes a PNG, JPEG, GIF, WebP or PDF file. The type comes from the bytes.
    pub fn new(data: impl Into<Vec<u8>>) -> Result<Self, UnsupportedMedia> {
        let data = Bytes::from(data.into());
        let media_type = MediaType::of(&data).ok_or(UnsupportedMedia)?;
        Ok(Self { hash: json::sha256(&data), media_type, size: data.len(), name: None, data })
    }

    /// Gives it a file name.
    #[must_use]
    pub fn with_name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// `image/png`, `image/jpeg`, `image/gif`, `image/webp` or `application/pdf`.
    pub fn media_type(&self) -> &'static str {
        self.media_type.as_str()
    }

    /// Whether it is an image. Otherwise it is a PDF.
    pub fn is_image(&self) -> bool {
        self.media_type != MediaType::Pdf
    }

    /// Its file name, if it was given one.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// Its bytes. Each attachment of a [`ModelRequest`](super::ModelRequest) has them. They are
    /// empty in one that was read from a session's log, which holds only references.
    pub fn data(&self) -> &[u8] {
        &self.data
    }

    /// The SHA-256 of its bytes, in hexadecimal.
    pub fn hash(&self) -> &str {
        &self.hash
    }

    /// How many bytes it has.
    pub fn size(&self) -> usize {
        self.size
    }
}

impl PartialEq for Attachment {
    fn eq(&self, other: &Self) -> bool {
        (&self.hash, &self.name) == (&other.hash, &other.name)
    }
}

impl fmt::Debug for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attachment")
            .field("hash", &self.hash)
            .field("media_type", &self.media_type())
            .field("size", &self.size)
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

/// Bytes that cannot be an [`Attachment`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("it is not a PNG, JPEG, GIF, WebP or PDF file")]
#[non_exhaustive]
pub struct UnsupportedMedia;

/// The types that providers take. None is one that a browser runs, as SVG and HTML are.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum MediaType {
    #[serde(rename = "image/png")]
    Png,
    #[serde(rename = "image/jpeg")]
    Jpeg,
    #[serde(rename = "image/gif")]
    Gif,
    #[serde(rename = "image/webp")]
    Webp,
    #[serde(rename = "application/pdf")]
    Pdf,
}

impl MediaType {
    fn of(data: &[u8]) -> Option<Self> {
        match imagesize::image_type(data) {
            Ok(ImageType::Png) => Some(Self::Png),
            Ok(ImageType::Jpeg) => Some(Self::Jpeg),
            Ok(ImageType::Gif) => Some(Self::Gif),
            Ok(ImageType::Webp) => Some(Self::Webp),
            _ => data.starts_with(b"%PDF-").then_some(Self::Pdf),
        }
    }

    fn as_str(self) -> &'static str {
        match self {
            Self::Png => "image/png",
            Self::Jpeg => "image/jpeg",
            Self::Gif => "image/gif",
            Self::Webp => "image/webp",
            Self::Pdf => "application/pdf",
        }
    }
}
