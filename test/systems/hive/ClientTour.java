import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hive.metastore.HiveMetaStoreClient;
import org.apache.hadoop.hive.metastore.api.*;
import org.apache.hadoop.hive.metastore.client.builder.*;
import org.apache.hadoop.hive.metastore.conf.MetastoreConf;

/** Usage: URI DATABASE. Writes and reads with Hive 4's own client, and prints what it sees. */
public class ClientTour {
  static HiveMetaStoreClient client;
  static String db;

  public static void main(String[] args) throws Exception {
    Configuration conf = MetastoreConf.newMetastoreConf();
    conf.set("metastore.thrift.uris", args[0]);
    client = new HiveMetaStoreClient(conf);
    db = args[1];

    new DatabaseBuilder().setName(db).create(client, conf);
    new TableBuilder().setDbName(db).setTableName("t").addCol("a", "int").addPartCol("k", "string")
        .create(client, conf);
    Table table = client.getTable(db, "t");
    for (String value : Arrays.asList("a", "b", "c:d")) {
      client.add_partition(new PartitionBuilder().inTable(table).addValue(value).build(conf));
      look();
    }

    table.getSd().addToCols(new FieldSchema("b", "string", null));
    client.alter_table(db, "t", table, true);
    look();
    Partition partition = client.getPartition(db, "t", Arrays.asList("a"));
    partition.putToParameters("note", "altered");
    client.alter_partitions(db, "t", Arrays.asList(partition));
    look();
    partition.setValues(Arrays.asList("z"));
    client.renamePartition(db, "t", Arrays.asList("a"), partition);
    look();
    client.dropPartition(db, "t", Arrays.asList("b"), true);
    look();
    Database database = client.getDatabase(db);
    database.putToParameters("note", "altered");
    client.alterDatabase(db, database);
    look();
    client.dropTable(db, "t");
    System.out.println("saw " + client.tableExists(db, "t") + client.getAllTables(db));
    client.dropDatabase(db);
    System.out.println("saw " + client.getAllDatabases().contains(db));
    client.close();
  }

  /** Twice, so that the second round can come from a cache. */
  static void look() throws Exception {
    for (int round = 0; round < 2; round++) {
      List<Object> seen = new ArrayList<>();
      seen.add(client.getDatabase(db).getParameters());
      seen.add(client.getTable(db, "t").getSd().getCols());
      seen.add(client.getTableObjectsByName(db, Arrays.asList("t", "none")).size());
      seen.add(client.getFields(db, "t"));
      seen.add(client.listPartitionNames(db, "t", (short) -1));
      seen.add(client.listPartitionsByFilter(db, "t", "k > \"a\"", (short) -1).size());
      for (Partition each : client.getPartitionsByNames(db, "t", Arrays.asList("k=a", "k=b", "k=c%3Ad", "k=z"))) {
        seen.add(each.getValues() + " " + each.getSd().getColsSize() + each.getParameters().get("note"));
      }
      System.out.println("saw " + seen);
    }
  }
}
