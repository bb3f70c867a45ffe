format: json
source:
  http: { port: 8080 }
fields:
  dealer: dealerId
  docs: documentIds
  createdAt: { path: createdAt, type: datetime }
  legalHold: { path: legalHold, type: bool }
tenant: dealer
refs: { docs: documents }
retention:
  field: createdAt
  after: 365d
  hold: legalHold
  tenants: { zenith: 3d }
