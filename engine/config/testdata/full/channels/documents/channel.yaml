format: json
source:
  file: { dir: ../../in, minAge: 0s, keepProcessed: true }
fields: { id: id }
key: id
