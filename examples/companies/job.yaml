# Keeps a graph of companies current. Each night Hive gets a partition with the state at midnight UTC, and Kafka has
# every change as it happens. This one command loads what has changed in Hive, replays Kafka from midnight, and follows it:
#
#   graphferry sync job.yaml --state-dir /var/lib/graphferry
#
# Run it as a service, and each night from cron. The nightly process pauses the first, and exits when it has loaded.

target: ${NEBULA}                       # nebula://root@graphd/companies
snapshot_time: current_date
rate_during:
  mon-fri 08:00-20:00: 20000

# What neither source confirms for 35 days expires. `sync` renews the rest, a share each night.
x-company: &company
  label: company
  table: company
  id: id
  properties: [name, capital]
  stamp: written_at
  ttl: { seconds: 3024000 }

x-invests: &invests
  label: invests
  table: investment
  from: { label: company, id: investor }
  to: { label: company, id: company }
  key: []
  properties: [share]
  stamp: written_at
  ttl: { seconds: 3024000 }

phases:
  - source: ${HIVE}                     # hive://metastore/registry
    vertices:
      - { <<: *company, where: day = current_date - interval '1 day' }
    edges:
      - { <<: *invests, where: day = current_date - interval '1 day' }
  - source:
      url: ${KAFKA}                     # kafka://broker/company,investment
      format: debezium
    vertices: [*company]
    edges: [*invests]
