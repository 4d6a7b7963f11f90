//! An image or a PDF in a message.

use std::{fmt, sync::Arc};

use base64::{
    Engine,
    display::Base64Display,
    prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD},
};
use bytes::Bytes;
use imagesize::ImageType;
use serde::{Deserialize, Serialize, Serializer, de::IntoDeserializer};

use super::Message;
use crate::json;

const MAX_NAME_CHARS: usize = 255;
/// Providers scale a large image down to about this many tokens, and charge for a small one too.
const IMAGE_TOKENS: (usize, usize) = (100, 1600);
const PIXELS_PER_TOKEN: usize = 750;
/// A page is read both as text and as an image.
const TOKENS_PER_PAGE: usize = 2000;
/// For a PDF that has compressed its list of pages.
const BYTES_PER_PAGE: usize = 50_000;

/// An image or a PDF, in a user's message or a tool's result.
///
/// One that comes from a session is only a reference, whose bytes are
/// [fetched](crate::Session::attachment) by its hash. Any other has its bytes, and its JSON has
/// them as `data`, in Base64.
///
/// ```
/// use harness_agent::model::Attachment;
///
/// let receipt = Attachment::new(*b"%PDF-1.7 ...")?.with_name("receipt.png");
/// assert_eq!(receipt.media_type(), "application/pdf");
/// assert!(Attachment::new("<svg onload='alert(1)'/>").is_err());
/// # Ok::<_, harness_agent::model::InvalidAttachment>(())
/// ```
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", try_from = "Written")]
pub struct Attachment {
    hash: String,
    media_type: MediaType,
    size: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    /// About how much of a model's context it takes.
    tokens: u32,
    #[serde(skip_serializing_if = "Data::is_unwritten")]
    data: Data,
}

#[derive(Clone, Default)]
struct Data {
    bytes: Bytes,
    is_in_json: bool,
}

impl Data {
    fn new(bytes: Vec<u8>) -> Self {
        Self { is_in_json: !bytes.is_empty(), bytes: bytes.into() }
    }

    fn is_unwritten(&self) -> bool {
        !self.is_in_json
    }
}

impl Serialize for Data {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&Base64Display::new(&self.bytes, &BASE64_STANDARD))
    }
}

impl Attachment {
    /// Takes a PNG, JPEG, GIF, WebP or PDF file. The type comes from the bytes.
    pub fn new(data: impl Into<Vec<u8>>) -> Result<Self, InvalidAttachment> {
        let data = data.into();
        let media_type = MediaType::of(&data)
            .ok_or(InvalidAttachment("must be a PNG, JPEG, GIF, WebP or PDF file"))?;
        let tokens = match media_type {
            MediaType::Pdf => count_pages(&data).saturating_mul(TOKENS_PER_PAGE),
            _ => image_tokens(&data),
        };
        let (hash, tokens) = (json::sha256(&data), tokens.try_into().unwrap_or(u32::MAX));
        Ok(Self { hash, media_type, size: data.len(), name: None, tokens, data: Data::new(data) })
    }

    /// The same from Base64, which may be wrapped in lines or lack its padding.
    pub fn from_base64(text: &str) -> Result<Self, InvalidAttachment> {
        let decode = |text: &str| BASE64_STANDARD_NO_PAD.decode(text.trim_end_matches('='));
        let data = decode(text).or_else(|_| decode(&String::from_iter(text.split_whitespace())));
        Self::new(data.map_err(|_| InvalidAttachment("must have its data in Base64"))?)
    }

    /// Gives it a file name, of which 255 characters are kept, and no control character.
    #[must_use]
    pub fn with_name(self, name: impl Into<String>) -> Self {
        let name = name.into();
        let name = String::from_iter(name.chars().filter(|c| !c.is_control()).take(MAX_NAME_CHARS));
        Self { name: Some(name).filter(|name| !name.is_empty()), ..self }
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

    /// Its bytes, which are empty in a reference. A [`Model`](super::Model) is never sent one.
    pub fn data(&self) -> &[u8] {
        &self.data.bytes
    }

    /// The SHA-256 of its bytes, in hexadecimal.
    pub fn hash(&self) -> &str {
        &self.hash
    }

    /// How many bytes it has.
    pub fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn tokens(&self) -> usize {
        self.tokens as usize
    }

    pub(crate) fn has_data(&self) -> bool {
        !self.data().is_empty()
    }

    /// Makes a reference whole again.
    pub(crate) fn set_data(&mut self, data: Vec<u8>) {
        self.data = Data::new(data);
    }

    /// Keeps its bytes, but has its JSON be that of a reference.
    pub(crate) fn keep_data_out_of_json(&mut self) {
        self.data.is_in_json = false;
    }

    /// Leaves a reference in its place.
    pub(crate) fn take(&mut self) -> Self {
        Self { data: std::mem::take(&mut self.data), ..self.clone() }
    }

    pub(crate) fn total_size<'a>(all: impl IntoIterator<Item = &'a Self>) -> usize {
        all.into_iter().fold(0, |sum, it| sum.saturating_add(it.size))
    }
}

/// As in a sentence: `an image`, or `the PDF "receipt.pdf"`.
impl fmt::Display for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (article, kind) = if self.is_image() { ("an", "image") } else { ("a", "PDF") };
        match &self.name {
            Some(name) => write!(f, "the {kind} {name:?}"),
            None => write!(f, "{article} {kind}"),
        }
    }
}

/// A reference equals what it refers to.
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

/// Why some data cannot be an [`Attachment`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("an attachment {0}")]
pub struct InvalidAttachment(&'static str);

impl Message {
    /// It copies a shared message only if that has any.
    pub(crate) fn attachments_mut(self: &mut Arc<Self>) -> &mut [Attachment] {
        if self.attachments().is_empty() {
            return &mut [];
        }
        match Arc::make_mut(self) {
            Self::User { attachments, .. } | Self::Tool { attachments, .. } => attachments,
            Self::Assistant(_) => &mut [],
        }
    }

    /// Ends the text with `note`, in place of the attachment that has this hash.
    pub(crate) fn replace_attachment(&mut self, hash: &str, note: &str) {
        if let Self::User { content, attachments } | Self::Tool { content, attachments, .. } = self
        {
            attachments.retain(|it| it.hash != hash);
            content.extend([if content.is_empty() { "" } else { "\n" }, note]);
        }
    }
}

/// The JSON of an attachment. With `data`, all that it says of the bytes is worked out anew.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an attachment")]
struct Written {
    data: Option<String>,
    name: Option<String>,
    hash: Option<String>,
    media_type: Option<String>,
    size: Option<usize>,
    tokens: Option<u32>,
}

impl TryFrom<Written> for Attachment {
    type Error = InvalidAttachment;

    fn try_from(written: Written) -> Result<Self, InvalidAttachment> {
        let Written { data, name, hash, media_type, size, tokens } = written;
        let reference = || {
            let media_type: Result<_, serde_json::Error> =
                MediaType::deserialize(media_type?.into_deserializer());
            let (media_type, data) = (media_type.ok()?, Data::default());
            let hash = hash.filter(|it| it.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
            Some(Self { hash, media_type, size: size?, name: None, tokens: tokens?, data })
        };
        let attachment = match data {
            Some(data) => Self::from_base64(&data)?,
            None => reference().ok_or(InvalidAttachment("needs `data`"))?,
        };
        Ok(name.into_iter().fold(attachment, Self::with_name))
    }
}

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

fn image_tokens(data: &[u8]) -> usize {
    let pixels = imagesize::blob_size(data).map(|it| it.width.saturating_mul(it.height));
    (pixels.unwrap_or(usize::MAX) / PIXELS_PER_TOKEN).clamp(IMAGE_TOKENS.0, IMAGE_TOKENS.1)
}

/// Each page is an object with `/Type /Page`.
fn count_pages(pdf: &[u8]) -> usize {
    let names = pdf.split(|byte| *byte == b'/');
    let is_page = |(key, value): &(&[u8], &[u8])| {
        let after = value.strip_prefix(b"Page").filter(|_| key.trim_ascii_end() == b"Type");
        after.is_some_and(|after| !after.first().is_some_and(u8::is_ascii_alphanumeric))
    };
    match names.clone().zip(names.skip(1)).filter(is_page).count() {
        0 => pdf.len().div_ceil(BYTES_PER_PAGE),
        pages => pages,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn png(width: u32, height: u32) -> Vec<u8> {
        [&b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"[..], &width.to_be_bytes(), &height.to_be_bytes()]
            .concat()
    }

    #[test]
    fn the_type_comes_from_the_bytes() {
        let type_of = |data: &[u8]| Attachment::new(data).ok().map(|it| it.media_type());
        assert_eq!(type_of(&png(1, 1)), Some("image/png"));
        assert_eq!(type_of(b"\xFF\xD8\xFF\xE0\0\x10JFIF\0\x01"), Some("image/jpeg"));
        assert_eq!(type_of(b"GIF89a\x01\0\x01\0\0\0"), Some("image/gif"));
        assert_eq!(type_of(b"RIFF\0\0\0\0WEBPVP8 "), Some("image/webp"));
        assert_eq!(type_of(b"%PDF-1.7"), Some("application/pdf"));
        for other in ["", "\u{89}PNG", "<svg xmlns='x'></svg>", "<html>%PDF-1.7</html>"] {
            assert_eq!(type_of(other.as_bytes()), None, "{other}");
        }

        let data = BASE64_STANDARD.encode(png(1, 1));
        let lie = json!({ "data": data, "mediaType": "text/html", "hash": "00", "size": 1 });
        let read = Attachment::deserialize(lie).unwrap();
        assert_eq!((read.media_type(), read.size()), ("image/png", 24));
        assert_eq!(read.hash(), json::sha256(png(1, 1)));
    }

    #[test]
    fn tokens_go_by_pixels_and_pages() {
        let tokens = |data: &[u8]| Attachment::new(data).unwrap().tokens();
        assert_eq!(tokens(&png(1, 1)), 100);
        assert_eq!(tokens(&[png(750, 500), vec![0; 1 << 20]].concat()), 500);
        assert_eq!(tokens(&png(u32::MAX, u32::MAX)), 1600);
        assert_eq!(tokens(b"%PDF-1.4 <</Type /Pages>> <</Type /Page>> <</Type/Page/A 1>>"), 4000);
        assert_eq!(tokens(&[&b"%PDF-1.7"[..], &[0; 120_000]].concat()), 6000);
    }

    #[test]
    fn json_has_the_bytes_unless_it_is_a_reference() {
        let mut reference = Attachment::new(png(2, 2)).unwrap().with_name("a\n.png");
        let whole = reference.take();
        for (attachment, data) in [(&whole, png(2, 2)), (&reference, Vec::new())] {
            let read: Attachment = json::decode(&json::encode(attachment)).unwrap();
            assert_eq!((&read, read.data(), read.name()), (&whole, &*data, Some("a.png")));
        }
        let wrapped = Attachment::from_base64("JVBE\nRi0x\r\nLg==\n").unwrap();
        assert_eq!(wrapped.data(), b"%PDF-1.");
    }
}
