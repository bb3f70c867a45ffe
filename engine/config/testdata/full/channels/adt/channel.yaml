charset: 8859/1
source:
  mllp: { host: "::", port: 2575, ack: enhanced, maxConnections: 8, idleTimeout: 5s, tls: { cert: ../../cert.pem, key: ../../key.pem } }
transform: ./transform.ts
destinations:
  - name: lab
    mllp: { host: lab.example, port: 2576, timeout: 500ms, window: 64, tls: { cert: ../../cert.pem, key: ../../key.pem } }
    retry: { initial: 2s, max: 1m30s }
    maxAttempts: 9
    onReject: hold
    filter: ./filter.ts
    transform: ./lab.ts
  - file: { dir: ../../out }
  - file: { dir: ../../copy }
  - http: { url: "https://api.example/in", method: put, headers: { Accept: text/plain } }
hooks:
  - { name: pager, webhook: { url: "http://localhost:9000" }, events: failed }
fields: { mrn: [PID.3.1, MRG.1.1], facility: MSH.4.1 }
index: [mrn]
tenant: facility
retention: 40d
storage: { content: keep }
