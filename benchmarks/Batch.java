import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.util.Arrays;

/**
 * Writes a batch of rows several times, and prints the seconds that each took.
 * Arguments: URL, rows, a statement that takes an id or else a name, an amount and an id, and SQL to run before each.
 */
public class Batch {
    public static void main(String[] arguments) throws Exception {
        int rows = Integer.parseInt(arguments[1]);
        int parameters = (int) arguments[2].chars().filter(character -> character == '?').count();
        try (Connection connection = DriverManager.getConnection(arguments[0]);
                PreparedStatement write = connection.prepareStatement(arguments[2])) {
            connection.setAutoCommit(false);
            for (int round = 0; round < 7; round++) {
                connection.createStatement().execute(arguments[3]);
                connection.commit();
                long started = System.nanoTime();
                for (int row = 0; row < rows; row++) {
                    if (parameters > 1) {
                        write.setString(1, "name " + row);
                        write.setDouble(2, row / 7.0);
                    }
                    write.setInt(parameters, row);
                    write.addBatch();
                }
                if (Arrays.stream(write.executeBatch()).filter(count -> count == 1).count() < rows / 2) {
                    throw new IllegalStateException("a row was not counted");
                }
                connection.commit();
                System.out.println((System.nanoTime() - started) / 1e9);
            }
        }
    }
}
