import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hive.metastore.IMetaStoreClient;
import org.apache.hadoop.hive.metastore.RetryingMetaStoreClient;
import org.apache.hadoop.hive.metastore.client.builder.DatabaseBuilder;
import org.apache.hadoop.hive.metastore.conf.MetastoreConf;

/**
 * Usage: URI FOLDER NAME. Connects as Hive 4 does, and creates the file NAME. Once the file "down"
 * exists, it creates a database and lists it, with a client that may try to connect for two minutes.
 */
public class RideOutRestart {
  public static void main(String[] args) throws Exception {
    Configuration conf = MetastoreConf.newMetastoreConf();
    conf.set("metastore.thrift.uris", args[0]);
    conf.set("metastore.connect.retries", "120");
    IMetaStoreClient client = RetryingMetaStoreClient.getProxy(conf, true);
    client.getAllDatabases();
    Files.createFile(Path.of(args[1], args[2]));
    while (!Files.exists(Path.of(args[1], "down"))) Thread.sleep(20);
    client.createDatabase(new DatabaseBuilder().setName(args[2]).build(conf));
    System.out.println("saw " + client.getDatabases(args[2]));
    client.close();
  }
}
