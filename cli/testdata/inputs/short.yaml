encryption:
  keys: [{ id: dev, file: .ebb/dev.key }]
  current: dev
limits: { minRetention: 1s, minInterval: 1s }
defaults:
  retention: { metadata: 1s, archive: { dir: ./archive } }
