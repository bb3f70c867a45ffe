# Written by ebb demo, which replaces this file each time it runs.
# yaml-language-server: $schema=../../schemas/channel.schema.json
source:
  mllp: { port: ${MLLP_PORT} }
transform: ./transform.ts
destinations:
  - { name: lab, file: { dir: ../../data/adt-to-lab/out } }
fields: { mrn: PID.3.1, facility: MSH.4.1 }
index: [mrn]
tenant: facility
