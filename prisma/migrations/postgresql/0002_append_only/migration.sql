-- Invariant 2: nothing on the blotter is changed or deleted.
CREATE FUNCTION "refuse_change"() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE EXCEPTION 'the blotter is append-only'; END $$;
CREATE TRIGGER "Event_append_only" BEFORE UPDATE OR DELETE OR TRUNCATE ON "Event" FOR EACH STATEMENT EXECUTE FUNCTION "refuse_change"();
CREATE TRIGGER "Step_append_only" BEFORE UPDATE OR DELETE OR TRUNCATE ON "Step" FOR EACH STATEMENT EXECUTE FUNCTION "refuse_change"();
CREATE TRIGGER "Blob_append_only" BEFORE UPDATE OR DELETE OR TRUNCATE ON "Blob" FOR EACH STATEMENT EXECUTE FUNCTION "refuse_change"();
CREATE TRIGGER "PageLine_append_only" BEFORE UPDATE OR DELETE OR TRUNCATE ON "PageLine" FOR EACH STATEMENT EXECUTE FUNCTION "refuse_change"();
