import { createContext, useContext } from 'react';
import type { ResponseBody } from '../../contract/schemas.ts';

export const RoleContext = createContext<ResponseBody<'desk'>['role']>('agent');
export const useIsOperator = (): boolean => useContext(RoleContext) === 'operator';
