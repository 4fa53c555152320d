# Stores, products and what was sold where:
#
#   graphferry run examples/shop/job.yaml
#
# Paths start from this file's folder. For a server, make the target nebula://root@localhost:9669/shop
# or hugegraph://localhost:8080/hugegraph.
target: shop.graph

vertices:
  - { label: store, table: stores.csv, id: code }       # the other columns become properties
  - { label: product, table: products.csv, id: sku }

edges:
  - label: sold
    table: sales.csv
    from: { label: store, id: store }
    to: { label: product, id: sku }
    key: receipt                                        # keeps two sales of one product in one store apart
    where: status <> 'void'                             # rows left out are counted as filtered
    compute:
      total: quantity * unit_price
    properties: [receipt, quantity, total, day]
