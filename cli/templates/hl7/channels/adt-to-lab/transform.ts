import type { Transform } from "ebb";

// Admissions go to the lab. Returning null filters everything else.
export default ((msg) => {
  if (!msg.is("ADT^A01")) return null;
  msg.setField("MSH.5", "LAB");
  return msg;
}) satisfies Transform;
