# yaml-language-server: $schema=../../schemas/channel.schema.json
# What users wrote down to be kept. Only a delete or a purge removes one.
format: json
fields: { id: id, tenant: tenant, user: user }
index: [user]
key: id
tenant: tenant
retention: forever
