import java.sql.*;

/** For benchmarks/catalog.py: prints the seconds that getColumns takes on a new connection, after DDL and then again. */
public class TimeColumns {
    public static void main(String[] arguments) throws Exception {
        String url = arguments[0], table = arguments[1];
        for (int round = 0; round < Integer.parseInt(arguments[2]); round++) {
            try (Connection connection = DriverManager.getConnection(url)) {
                connection.createStatement().execute("COMMENT ON TABLE " + table + " IS 'round " + round + "'");
            }
            System.out.println(seconds(url, table) + " " + seconds(url, table));
        }
    }

    static double seconds(String url, String table) throws SQLException {
        try (Connection connection = DriverManager.getConnection(url)) {
            long started = System.nanoTime();
            if (!connection.getMetaData().getColumns(null, "public", table, "%").next()) {
                throw new IllegalStateException("no columns were found");
            }
            return (System.nanoTime() - started) / 1e9;
        }
    }
}
