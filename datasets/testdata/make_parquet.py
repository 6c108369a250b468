"""Write the Parquet files of the tests with pyarrow, which wrote FineWeb-Edu's. Run it in this folder."""

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]

texts = [None if i % 7 == 3 else "" if i == 5 else f"Document {i}: naïve light.\nIt ends here." for i in range(40)]
fineweb = {"text": texts} | {name: [name] * 40 for name in ["id", "dump", "url", "file_path", "language"]}
numbers = {"language_score": [0.9] * 40, "token_count": [12] * 40, "score": [3.1] * 40, "int_score": [3] * 40}
pq.write_table(pa.table(fineweb | numbers), "fineweb.parquet", compression="snappy", row_group_size=15)

other = pa.table({"meta": [{"text": "nested"}] * 40, "tags": [["a"]] * 40, "Body": pa.array(texts, pa.large_string()), "raw": [b"\xff"] * 40})
pq.write_table(other, "other.parquet", compression="zstd", row_group_size=25, use_dictionary=False,
               data_page_version="2.0", data_page_size=64, write_batch_size=4, write_statistics=False)
