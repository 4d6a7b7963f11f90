/** A PNG, JPEG, GIF, WebP or PDF file to send. `toUpload` makes one of a `File`. */
export interface Upload {
  /** The host goes by the bytes, whatever this says. */
  mediaType?: string;
  /** The bytes, in Base64. */
  data: string;
  name?: string;
}

/** An image or a PDF of a message or a result. `sessions.attachment` fetches its bytes by the hash. */
export interface Attachment {
  hash: string;
  mediaType: string;
  size: number;
  name?: string;
  /** About how much of a model's context it takes. */
  tokens: number;
  /** The bytes in Base64, for a call that was made in no session. */
  data?: string;
}
