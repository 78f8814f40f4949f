-- An application's database. Run this on PostgreSQL, which needs wal_level = logical:
--     createdb shop && psql -d shop -f examples/shop/application.sql

CREATE TABLE customers (id int PRIMARY KEY, name text NOT NULL, region text NOT NULL, password_hash text);
CREATE TABLE orders (
    id serial PRIMARY KEY,
    customer_id int NOT NULL REFERENCES customers,
    amount numeric(10, 2) NOT NULL,
    placed_at timestamptz NOT NULL DEFAULT now()
);
CREATE TABLE products (id int PRIMARY KEY, title text NOT NULL);

INSERT INTO customers VALUES (1, 'Ada', 'north', 'x'), (2, 'Bo', 'south', 'y'), (3, 'Cy', 'north', 'z');
INSERT INTO orders (customer_id, amount) VALUES (1, 20), (2, 35.50), (3, 12.25), (1, 7.75);
INSERT INTO products VALUES (1, 'Kettle');
