import java.math.BigDecimal;
import java.sql.*;
import java.util.*;

/** Takes pairs of URLs, the shop's and an empty database's, and prints "pair TAB check TAB result" for each check. */
public class Jdbc {
    interface Check {
        Object run() throws Exception;
    }

    static int pair;

    public static void main(String[] urls) throws Exception {
        for (pair = 0; pair < urls.length / 2; pair++) {
            try (Connection shop = DriverManager.getConnection(urls[2 * pair]);
                    Connection empty = DriverManager.getConnection(urls[2 * pair + 1])) {
                browse(shop);
                work(empty);
            }
        }
    }

    static void browse(Connection c) throws Exception {
        DatabaseMetaData meta = c.getMetaData();
        String[] kinds = {"TABLE", "VIEW", "MATERIALIZED VIEW", "SEQUENCE", "INDEX"};
        check("product", () -> meta.getDatabaseProductName() + meta.getDatabaseMajorVersion() + meta.getMaxColumnNameLength());
        check("catalogs", () -> rows(meta.getCatalogs()).contains(List.of(c.getCatalog())));
        check("schemas", () -> rows(meta.getSchemas(null, "%a%")) + c.getSchema());
        check("tables", () -> rows(meta.getTables(null, "public", "%", kinds)));
        check("columns", () -> rows(meta.getColumns(null, "public", "%s", "%")) + "" + rows(meta.getColumns(null, "sales", "%", "%")));
        check("primary keys", () -> rows(meta.getPrimaryKeys(null, "public", "orders")));
        check("imported keys", () -> rows(meta.getImportedKeys(null, "public", "orders")));
        check("exported keys", () -> rows(meta.getExportedKeys(null, "public", "customers")));
        check("indexes", () -> rows(meta.getIndexInfo(null, "public", "orders", false, true)).stream().map(r -> r.subList(0, 10)).toList());
        check("best row identifier", () -> rows(meta.getBestRowIdentifier(null, "public", "orders", 0, true)));
        check("table privileges", () -> rows(meta.getTablePrivileges(null, "public", "orders")));
        check("functions", () -> rows(meta.getFunctions(null, "public", "%")) + "" + rows(meta.getProcedures(null, "public", "%")));
        check("user types", () -> rows(meta.getUDTs(null, "public", "%", new int[] {Types.DISTINCT})));
        check("type info", () -> rows(meta.getTypeInfo()).stream().filter(r -> r.get(0).matches("int4|_text|mood")).sorted(
                Comparator.comparing(Object::toString)).toList());
        check("keywords", () -> meta.getSQLKeywords().contains("ilike"));
        check("result metadata", () -> {
            ResultSetMetaData m = c.createStatement().executeQuery("SELECT id, email AS e, credit, tags FROM customers").getMetaData();
            List<Object> facts = new ArrayList<>();
            for (int i = 1; i <= m.getColumnCount(); i++) {
                facts.add(List.of(m.getColumnLabel(i), m.getTableName(i), m.getColumnTypeName(i), m.getScale(i), m.isNullable(i)));
            }
            return facts;
        });
    }

    static void work(Connection c) throws Exception {
        c.createStatement().execute("CREATE TABLE t (id serial PRIMARY KEY, n bigint, name text, price numeric(8, 2),"
                + " day date, moment timestamp, raw bytea, tags int[])");
        check("batch", () -> {
            PreparedStatement insert = c.prepareStatement("INSERT INTO t (n, name, price, day, moment, raw, tags) VALUES (?, ?, ?, ?, ?, ?, ?)");
            for (int n = 0; n < 12; n++) {
                insert.setLong(1, -n);
                insert.setString(2, n == 3 ? null : "it's " + n);
                insert.setBigDecimal(3, new BigDecimal(n + ".25"));
                insert.setDate(4, java.sql.Date.valueOf("2020-02-29"));
                insert.setTimestamp(5, Timestamp.valueOf("2020-01-02 03:04:05.678"));
                insert.setBytes(6, new byte[] {0, -1});
                insert.setArray(7, c.createArrayOf("int4", new Integer[] {n, null}));
                insert.addBatch();
            }
            return Arrays.toString(insert.executeBatch());
        });
        check("binary after five runs", () -> {
            PreparedStatement select = c.prepareStatement("SELECT id, n, name, price, day, moment FROM t WHERE id = ?");
            List<Object> found = new ArrayList<>();
            for (int id = 1; id < 9; id++) {
                select.setInt(1, id);
                found.add(rows(select.executeQuery()));
            }
            return found;
        });
        check("generated keys of a batch", () -> {
            PreparedStatement insert = c.prepareStatement("INSERT INTO t (n) VALUES (?)", new String[] {"id", "n"});
            for (int n = 0; n < 30; n++) {
                insert.setObject(1, n % 4 == 0 ? null : (long) n, Types.BIGINT);
                insert.addBatch();
            }
            return Arrays.toString(insert.executeBatch()) + rows(insert.getGeneratedKeys());
        });
        check("generated keys", () -> {
            PreparedStatement insert = c.prepareStatement("INSERT INTO t (n) VALUES (7)", new String[] {"id"});
            return insert.executeUpdate() + "" + rows(insert.getGeneratedKeys());
        });
        check("parameter metadata", () -> c.prepareStatement("UPDATE t SET n = ?").getParameterMetaData().getParameterTypeName(1));
        check("updatable result", () -> {
            Statement select = c.createStatement(ResultSet.TYPE_FORWARD_ONLY, ResultSet.CONCUR_UPDATABLE);
            ResultSet row = select.executeQuery("SELECT id, name FROM t WHERE id = 2");
            row.next();
            row.updateString("name", "edited");
            row.updateRow();
            return rows(c.createStatement().executeQuery("SELECT name FROM t WHERE id = 2"));
        });
        check("error state", () -> {
            try {
                return c.createStatement().execute("INSERT INTO t (id) VALUES (1)");
            } catch (SQLException error) {
                return error.getSQLState();
            }
        });
        c.setAutoCommit(false);
        check("fetch size", () -> {
            Statement select = c.createStatement();
            select.setFetchSize(5);
            ResultSet open = select.executeQuery("SELECT id, raw, tags FROM t ORDER BY id");
            open.next();
            return rows(c.getMetaData().getPrimaryKeys(null, null, "t")) + "" + rows(open);
        });
        check("transaction modes", () -> {
            c.rollback();
            c.setTransactionIsolation(Connection.TRANSACTION_REPEATABLE_READ);
            c.setReadOnly(true);
            c.releaseSavepoint(c.setSavepoint());
            return c.getTransactionIsolation() + "" + rows(c.getMetaData().getTables(null, "public", "t", null)) + c.isValid(5);
        });
    }

    static void check(String name, Check check) {
        Object result;
        try {
            result = check.run();
        } catch (Exception error) {
            result = "FAILED " + error;
        }
        System.out.println(pair + "\t" + name + "\t" + result.toString().replace('\n', ' '));
    }

    static List<List<String>> rows(ResultSet result) throws SQLException {
        List<List<String>> rows = new ArrayList<>();
        while (result.next()) {
            List<String> row = new ArrayList<>();
            for (int i = 1; i <= result.getMetaData().getColumnCount(); i++) {
                row.add(result.getString(i));
            }
            rows.add(row);
        }
        return rows;
    }
}
