import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.Statement;

/** Fills and queries an H2 database in memory, for each line of input. */
public class Database {
    static final String[] WORK = {
        "create table t(id int primary key, name varchar(40), amount decimal(12, 2), due date)",
        "insert into t select x, 'name ' || mod(x * 7919, 1000), sin(x) * 100,"
            + " dateadd(day, mod(x, 365), date '2020-01-01') from system_range(1, 20000)",
        "create index on t(name)",
        "select name, sum(amount), max(due) from t group by name order by 2",
        "select count(*) from t a join t b on a.name = b.name where a.id < 2000",
        "update t set name = rawtohex(substring(hash('SHA-256', name), 1, 8)) where mod(id, 3) = 0",
        "drop table t",
    };

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        for (; input.readLine() != null; System.out.println("done"))
            try (Connection connection = DriverManager.getConnection("jdbc:h2:mem:");
                 Statement statement = connection.createStatement()) {
                for (String sql : WORK) statement.execute(sql);
            }
    }
}
