# Makes the files that the manual's commands name. Those in a folder named like a page are for that page alone.
set -eu

cp -r examples/routes data
cp -r examples/routes air-routes
printf 'id,city\nMAD,Madrid\n' | gzip >data/airports-1.csv.gz
printf 'id|city\nMAD|Madrid\n' >export.txt
echo '{"id": "Lisbon"}' | gzip >cities.jsonl.gz
printf 'id,year,month\n1,2024,3\n2,2024,4\n' >orders.csv
cat >job.yaml <<'END'
source: air-routes
target: shop.graph
END
graphferry run job.yaml

mkdir dates.md datax.md seatunnel.md nebula-exchange.md hugegraph-loader.md
printf 'id,placed\n1,01.03.2024 10:30\n' >dates.md/orders.csv
cat >datax.md/job.json <<'END'
{"job": {"setting": {"speed": {"channel": 1}}, "content": [{
  "reader": {"name": "streamreader", "parameter": {"sliceRecordCount": 2, "column": [{"type": "string", "value": "${bizdate}"}]}},
  "writer": {"name": "streamwriter", "parameter": {"print": true}}}]}}
END
cat >seatunnel.md/job.conf <<'END'
source { FakeSource { row.num = 2, schema { fields { name = string } } } }
sink { Console {} }
END

# These two are only converted, which opens no target.
cat >nebula-exchange.md/job.conf <<'END'
nebula { address { graph: ["127.0.0.1:1"], meta: ["127.0.0.1:1"] }, user: root, pswd: nebula, space: air }
tags: [{
  name: airport, type { source: csv, sink: client }, path: air-routes/airport.csv, header: true
  fields: [city], nebula.fields: [city], vertex: id
}]
END
cat >hugegraph-loader.md/struct.json <<'END'
{"vertices": [{"label": "airport", "id": "id", "input": {"type": "file", "path": "air-routes/airport.csv", "format": "CSV"}}]}
END
cat >hugegraph-loader.md/schema.groovy <<'END'
schema.vertexLabel("airport").useCustomizeStringId().ifNotExist().create();
END
