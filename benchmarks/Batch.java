import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.util.Arrays;

/** Inserts a batch of rows several times, and prints the seconds that each took. Arguments: URL, rows. */
public class Batch {
    public static void main(String[] arguments) throws Exception {
        int rows = Integer.parseInt(arguments[1]);
        try (Connection connection = DriverManager.getConnection(arguments[0]);
                PreparedStatement insert = connection.prepareStatement("INSERT INTO batch VALUES (?, ?, ?)")) {
            connection.setAutoCommit(false);
            for (int round = 0; round < 7; round++) {
                long started = System.nanoTime();
                for (int row = 0; row < rows; row++) {
                    insert.setInt(1, row);
                    insert.setString(2, "name " + row);
                    insert.setDouble(3, row / 7.0);
                    insert.addBatch();
                }
                if (Arrays.stream(insert.executeBatch()).filter(count -> count == 1).count() != rows) {
                    throw new IllegalStateException("a row was not counted");
                }
                connection.commit();
                System.out.println((System.nanoTime() - started) / 1e9);
            }
        }
    }
}
