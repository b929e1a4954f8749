import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.Statement;
import org.apache.hadoop.hive.metastore.HiveMetaStore;

/** Usage: PORT JDBC_URL [SCHEMA_SCRIPT...]. Runs the scripts, then Hive's own server. */
public class Metastore {
  public static void main(String[] args) throws Throwable {
    try (Connection database = DriverManager.getConnection(args[1]);
        Statement statement = database.createStatement()) {
      for (int i = 2; i < args.length; i++) {
        String script = Files.readString(Path.of(args[i])).replaceAll("(?m)--.*$", "");
        for (String sql : script.split(";")) {
          if (!sql.isBlank()) statement.execute(sql);
        }
      }
    }
    HiveMetaStore.main(new String[] {"-p", args[0]});
  }
}
