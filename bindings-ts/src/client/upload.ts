import type { Upload } from "./types/attachment.ts";

/** More arguments than this could overflow the stack. */
const PIECE_BYTES = 0x8000;

/** A `File` or another `Blob`, as `attachments` takes it. */
export async function toUpload(file: Blob & { name?: string }): Promise<Upload> {
  const bytes = new Uint8Array(await file.arrayBuffer());
  let binary = "";
  for (let at = 0; at < bytes.length; at += PIECE_BYTES) {
    binary += String.fromCharCode(...bytes.subarray(at, at + PIECE_BYTES));
  }
  return { mediaType: file.type, data: btoa(binary), name: file.name };
}
