# yaml-language-server: $schema=../../schemas/channel.schema.json
# A session keeps the documents it names for as long as it is kept itself.
format: json
fields: { id: id, tenant: tenant, user: user, documents: documentIds }
index: [user]
key: id
tenant: tenant
refs: { documents: documents }
retention: 180d
