// Reads metadata and every column through JDBC. Usage: java JdbcCheck.java URL
import java.sql.*;
import java.time.Instant;
import java.util.*;
import org.postgresql.ds.PGConnectionPoolDataSource;
import org.postgresql.util.PGInterval;

public class JdbcCheck {
    /** Reads every cell as a generic tool would, and gives those of one column. */
    static List<Object> read(ResultSet rows, String column) throws SQLException {
        var values = new ArrayList<>();
        var shape = rows.getMetaData();
        for (int at = 1; at <= shape.getColumnCount(); at++) {
            shape.getColumnType(at);
            shape.getColumnTypeName(at);
            shape.getColumnClassName(at);
            shape.isNullable(at);
        }
        while (rows.next()) {
            for (int at = 1; at <= shape.getColumnCount(); at++) rows.getObject(at);
            values.add(column == null ? null : rows.getObject(column));
        }
        return values;
    }

    static void check(boolean holds, Object what) {
        if (!holds) throw new AssertionError(what);
    }

    public static void main(String[] args) throws Exception {
        var source = new PGConnectionPoolDataSource();
        source.setURL(args[0]);
        var pooled = source.getPooledConnection("hydralog", null);
        try (var connection = pooled.getConnection()) {
            var meta = connection.getMetaData();
            check(read(meta.getCatalogs(), "TABLE_CAT").equals(List.of("hydralog")), "catalogs");
            var relations = meta.getTables(null, null, "%", new String[] {"TABLE", "VIEW"});
            int count = 0;
            for (; relations.next(); count++) {
                var schema = relations.getString("TABLE_SCHEM");
                var name = relations.getString("TABLE_NAME");
                var rows = connection.createStatement().executeQuery("TABLE " + schema + "." + name);
                var columns = read(meta.getColumns(null, schema, name, "%"), "COLUMN_NAME");
                check(columns.size() == rows.getMetaData().getColumnCount(), name);
                read(rows, null);
            }
            check(count > 30 && read(meta.getSchemas(), "TABLE_SCHEM").contains("reports"), count);
            var types = read(meta.getColumns(null, "hydralog", "episodes", "%"), "TYPE_NAME");
            check(types.containsAll(List.of("interval", "jsonb", "timestamptz", "int8")), types);
            var remarks = read(meta.getColumns(null, null, "status", "replica"), "REMARKS");
            check(remarks.equals(List.of("The replica's name.")), remarks);
            for (var none : List.of(
                    meta.getPrimaryKeys(null, "hydralog", "episodes"),
                    meta.getIndexInfo(null, "hydralog", "episodes", false, true),
                    meta.getImportedKeys(null, "hydralog", "episodes"),
                    meta.getExportedKeys(null, "hydralog", "episodes"),
                    meta.getBestRowIdentifier(null, "hydralog", "episodes", 0, true),
                    meta.getProcedures(null, null, "%"),
                    meta.getUDTs(null, null, "%", null))) {
                check(read(none, null).isEmpty(), none);
            }
            check(read(meta.getTypeInfo(), "TYPE_NAME").contains("interval"), "types");
            check(read(meta.getFunctions(null, null, "age"), "FUNCTION_NAME").contains("age"), "age");
            check(meta.getSQLKeywords().contains("analyse") && connection.isValid(5), "keywords");
        }
        try (var connection = pooled.getConnection()) {
            connection.setAutoCommit(false);
            connection.setReadOnly(true);
            var statement = connection.prepareStatement("SELECT hydration_time FROM episodes WHERE "
                    + "export_id = ANY(?) AND dataflow_id = ? AND installed_at = ? AND hydration_time > ?");
            statement.setArray(1, connection.createArrayOf("text", new String[] {"u1", "u2"}));
            statement.setLong(2, 1);
            statement.setTimestamp(3, Timestamp.from(Instant.parse("2026-03-01T09:00:00Z")));
            statement.setObject(4, new PGInterval("1 second"));
            // After five runs the driver prepares it, and asks for binary.
            for (int run = 0; run < 7; run++) {
                var savepoint = connection.setSavepoint();
                var times = read(statement.executeQuery(), "hydration_time");
                check(times.equals(List.of(new PGInterval("00:00:01.5"))), times);
                connection.rollback(savepoint);
            }
        }
        pooled.close();
    }
}
