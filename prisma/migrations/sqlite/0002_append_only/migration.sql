-- Invariant 2: nothing on the blotter is changed or deleted.
CREATE TRIGGER "Event_no_update" BEFORE UPDATE ON "Event" BEGIN SELECT RAISE(ABORT, 'the blotter is append-only'); END;
CREATE TRIGGER "Event_no_delete" BEFORE DELETE ON "Event" BEGIN SELECT RAISE(ABORT, 'the blotter is append-only'); END;
CREATE TRIGGER "Step_no_update" BEFORE UPDATE ON "Step" BEGIN SELECT RAISE(ABORT, 'the blotter is append-only'); END;
CREATE TRIGGER "Step_no_delete" BEFORE DELETE ON "Step" BEGIN SELECT RAISE(ABORT, 'the blotter is append-only'); END;
CREATE TRIGGER "Blob_no_update" BEFORE UPDATE ON "Blob" BEGIN SELECT RAISE(ABORT, 'the blotter is append-only'); END;
CREATE TRIGGER "Blob_no_delete" BEFORE DELETE ON "Blob" BEGIN SELECT RAISE(ABORT, 'the blotter is append-only'); END;
CREATE TRIGGER "PageLine_no_update" BEFORE UPDATE ON "PageLine" BEGIN SELECT RAISE(ABORT, 'the blotter is append-only'); END;
CREATE TRIGGER "PageLine_no_delete" BEFORE DELETE ON "PageLine" BEGIN SELECT RAISE(ABORT, 'the blotter is append-only'); END;
