mod pipeline_schema;
