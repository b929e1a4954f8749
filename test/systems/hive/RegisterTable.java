import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.BaseTable;
import org.apache.iceberg.Schema;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.hive.HiveCatalog;
import org.apache.iceberg.types.Types;

/**
 * Usage: PROXY_URI DIRECT_URI TABLE. Looks for a table through the proxy, creates it directly, and
 * registers its metadata through the proxy. Prints how that ended, and whether the file survived.
 */
public class RegisterTable {
  public static void main(String[] args) {
    HiveCatalog proxied = catalog(args[0]);
    HiveCatalog direct = catalog(args[1]);
    Schema schema = new Schema(Types.NestedField.optional(1, "id", Types.LongType.get()));
    TableIdentifier name = TableIdentifier.parse(args[2]);
    // Loads the classes, so that the steps below follow each other within a poll of the event log.
    direct.createTable(TableIdentifier.parse(args[2] + "_first"), schema);

    proxied.tableExists(name);
    String metadata =
        ((BaseTable) direct.createTable(name, schema)).operations().current().metadataFileLocation();
    String outcome = "registered";
    try {
      proxied.registerTable(name, metadata);
    } catch (RuntimeException error) {
      outcome = error.getClass().getSimpleName();
    }
    boolean kept = Files.exists(Path.of(metadata.replaceFirst("^file:", "")));
    System.out.println(outcome + (kept ? ", metadata kept" : ", metadata deleted"));
    System.exit(0);
  }

  static HiveCatalog catalog(String uri) {
    HiveCatalog catalog = new HiveCatalog();
    catalog.setConf(new Configuration());
    catalog.initialize(uri, Map.of("uri", uri));
    return catalog;
  }
}
