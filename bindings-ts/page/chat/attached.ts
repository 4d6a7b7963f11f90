import type { Attachment } from "../../src/client/index.ts";
import { reveal } from "../ui/reveal.ts";

/** One line that names the attachments of a message or a result. */
export function attached(attachments: readonly Attachment[]): string {
  const describe = ({ name, mediaType }: Attachment) => reveal(name ?? (mediaType === "application/pdf" ? "a PDF" : "an image"));
  return `Attached: ${attachments.map(describe).join(", ")}`;
}
