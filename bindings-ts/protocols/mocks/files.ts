/** Small files for tests, and what a provider finds when it opens one. */

import { crc32, deflateSync, inflateSync } from "node:zlib";

export interface File {
  mediaType: string;
  /** In base64. */
  data: string;
}

const PNG = Buffer.from("\x89PNG\r\n\x1a\n", "latin1");
/** Where the pixels begin in a PNG that has no optional chunks. */
const PIXELS = 41;

function chunk(type: string, data: Buffer): Buffer {
  const bytes = Buffer.concat([Buffer.alloc(4), Buffer.from(type), data, Buffer.alloc(4)]);
  bytes.writeUInt32BE(data.length);
  bytes.writeUInt32BE(crc32(bytes.subarray(4, -4)), bytes.length - 4);
  return bytes;
}

/** A black image, one pixel high. */
export function png(width: number, pixels: Buffer = deflateSync(Buffer.alloc(width + 1))): File {
  const header = Buffer.from([0, 0, 0, 0, 0, 0, 0, 1, 8, 0, 0, 0, 0]);
  header.writeUInt32BE(width);
  const bytes = Buffer.concat([PNG, chunk("IHDR", header), chunk("IDAT", pixels), chunk("IEND", Buffer.alloc(0))]);
  return { mediaType: "image/png", data: bytes.toString("base64") };
}

/** Its header is sound, so only a provider that decodes it can tell. */
export const DAMAGED_PNG = png(16, Buffer.from("These are no pixels."));

export const PDF: File = { mediaType: "application/pdf", data: btoa("%PDF-1.4\ntrailer << /Size 0 >>\n%%EOF\n") };

export function toUrl({ mediaType, data }: File): string {
  return `data:${mediaType};base64,${data}`;
}

export function fromUrl(url: string | null | undefined): File {
  const [, mediaType = "", data = ""] = /^data:([^;]+);base64,(.*)$/.exec(url ?? "") ?? [];
  return { mediaType, data };
}

export function widthOf({ mediaType, data }: File): number {
  return mediaType === "image/png" ? Buffer.from(data, "base64").readUInt32BE(16) : 0;
}

/** Whether the bytes are what the type says. The tests use only PNG and PDF. */
export function opens({ mediaType, data }: File): boolean {
  const bytes = Buffer.from(data, "base64");
  if (bytes.toString("base64") !== data) return false;
  if (mediaType === PDF.mediaType) return bytes.toString("latin1").startsWith("%PDF-");
  try {
    return mediaType === "image/png" && bytes.subarray(0, PNG.length).equals(PNG) && inflateSync(bytes.subarray(PIXELS)).length > 0;
  } catch {
    return false;
  }
}
