import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hive.metastore.HiveMetaStoreClient;
import org.apache.hadoop.hive.metastore.conf.MetastoreConf;

/**
 * Usage: URI COUNT. Keeps that many of Hive 4's clients connected, with one of two socket timeouts,
 * which each sends in setMetaConf. Prints how many saw their own timeout and the default database.
 */
public class ManyClients {
  static final String TIMEOUT = "metastore.client.socket.timeout";

  public static void main(String[] args) throws Exception {
    List<HiveMetaStoreClient> clients = new ArrayList<>();
    Configuration base = MetastoreConf.newMetastoreConf();
    base.set("metastore.thrift.uris", args[0]);
    for (int index = 0; index < Integer.parseInt(args[1]); index++) {
      Configuration conf = new Configuration(base);
      conf.set(TIMEOUT, timeoutOf(index));
      clients.add(new HiveMetaStoreClient(conf));
    }
    int right = 0;
    for (int index = 0; index < clients.size(); index++) {
      HiveMetaStoreClient client = clients.get(index);
      boolean found = client.getDatabase("default").getName().equals("default");
      if (found && client.getMetaConf(TIMEOUT).equals(timeoutOf(index))) right++;
    }
    System.out.println("saw " + right);
  }

  static String timeoutOf(int index) {
    return (100 + index % 2) + "s";
  }
}
