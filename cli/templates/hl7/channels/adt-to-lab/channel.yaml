# yaml-language-server: $schema=../../schemas/channel.schema.json
source:
  # To listen on the network instead: mllp: { port: 2575 }
  file: { dir: ../../data/adt-to-lab/in }
transform: ./transform.ts
destinations:
  - file: { dir: ../../data/adt-to-lab/out }
fields: { mrn: PID.3.1, facility: MSH.4.1 }
index: [mrn]
tenant: facility
