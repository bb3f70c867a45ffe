# yaml-language-server: $schema=../../schemas/channel.schema.json
# Uploads. One that a kept session refers to outlives this period.
format: json
fields: { id: id, tenant: tenant, user: user }
index: [user]
key: id
tenant: tenant
retention: 365d
