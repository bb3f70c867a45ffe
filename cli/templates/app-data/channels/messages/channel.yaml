# yaml-language-server: $schema=../../schemas/channel.schema.json
# Transcripts. To count from a time in the record instead of its arrival, add the field
# createdAt: { path: createdAt, type: datetime } and set retention: { field: createdAt, after: 180d }.
format: json
fields: { id: id, tenant: tenant, user: user, session: session }
index: [user, session]
key: id
tenant: tenant
retention: 180d
