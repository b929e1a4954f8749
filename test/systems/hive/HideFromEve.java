import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hive.metastore.DefaultMetaStoreFilterHookImpl;
import org.apache.hadoop.hive.metastore.api.Partition;

/** A server-side filter that shows the user "eve" every table, but none of its partitions. */
public class HideFromEve extends DefaultMetaStoreFilterHookImpl {
  public HideFromEve(Configuration configuration) {
    super(configuration);
  }

  @Override
  public List<Partition> filterPartitions(List<Partition> partitions) {
    return RefuseEve.isEve() ? List.of() : partitions;
  }

  @Override
  public List<String> filterPartitionNames(
      String catalog, String database, String table, List<String> names) {
    return RefuseEve.isEve() ? List.of() : names;
  }
}
