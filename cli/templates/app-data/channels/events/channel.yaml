# yaml-language-server: $schema=../../schemas/channel.schema.json
# What happened in the application. An event is never replaced, so it has no key.
format: json
fields: { tenant: tenant, user: user }
index: [user]
tenant: tenant
retention: 90d
