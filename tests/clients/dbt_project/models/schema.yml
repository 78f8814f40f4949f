version: 2
models:
  - name: by_region
    description: Sales in each region
    columns:
      - name: region
        description: In capitals
        data_tests: [unique, not_null]
