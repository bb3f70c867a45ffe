// What the most read HL7 v2 fields hold, in a word or two.

/** @type {Record<string, Record<number, string> | undefined>} */
export const names = {
  MSH: { 0: "Header", 1: "Separator", 2: "Encoding", 3: "Sending application", 4: "Sending facility", 5: "Receiving application", 6: "Receiving facility", 7: "Sent at", 9: "Type", 10: "Control id", 11: "Processing id", 12: "Version", 18: "Character set" },
  EVN: { 0: "Event", 1: "Type", 2: "Recorded at" },
  PID: { 0: "Patient", 1: "Set id", 3: "Identifiers", 5: "Name", 7: "Born", 8: "Sex", 11: "Address", 13: "Phone", 18: "Account" },
  PV1: { 0: "Visit", 1: "Set id", 2: "Class", 3: "Location", 7: "Attending doctor", 19: "Visit number", 44: "Admitted at", 45: "Discharged at" },
  MRG: { 0: "Merge", 1: "Prior identifiers" },
  ORC: { 0: "Order", 1: "Control", 2: "Placer number", 3: "Filler number" },
  OBR: { 0: "Request", 1: "Set id", 2: "Placer number", 3: "Filler number", 4: "Service", 7: "Observed at", 25: "Result status" },
  OBX: { 0: "Observation", 1: "Set id", 2: "Value type", 3: "Identifier", 5: "Value", 6: "Units", 7: "Range", 8: "Flags", 11: "Status" },
  NTE: { 0: "Note", 1: "Set id", 3: "Comment" },
};
